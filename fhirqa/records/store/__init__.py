"""Charts from a local store."""
