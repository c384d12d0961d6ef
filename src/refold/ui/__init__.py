"""The inspector: local pages over a store."""
