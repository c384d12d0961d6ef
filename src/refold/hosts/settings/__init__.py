"""Editing a host's settings files, and leaving the rest of them as the user wrote it."""
