"""Finding passages of the log, and records, by their words and optionally by their meaning.

The store only matches terms, in FTS5 or a GIN index, so ranking is the same code for both. A request only
appends to the log. A trigger queues each entry, a background thread indexes the queue, and a search first
finishes what is left for its scope.

Every token carries its scope's number, so other scopes affect neither a search's speed nor its scores.
Without a scope there are no tokens, and a search reads the passages of the request's own ancestors.
"""
