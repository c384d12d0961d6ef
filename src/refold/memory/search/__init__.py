"""Finding passages of the log, and records, by their words and optionally by their meaning."""
