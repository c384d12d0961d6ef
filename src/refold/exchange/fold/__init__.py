"""Folding the window of one request: planning a fold, the ways to write one, and fitting."""
