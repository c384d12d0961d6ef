"""A host without a proxy: its hooks and the handover."""
