"""Finding the session that a request belongs to, and recording where it stands."""
