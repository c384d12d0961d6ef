"""Prices, and what a reply's usage cost. No I/O."""
