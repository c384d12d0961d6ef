"""Recorded sessions: readers, the stand-in provider, scores and the audit."""
