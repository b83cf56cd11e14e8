"""Tags, search, alias history, diffs, cards and garbage collection."""
