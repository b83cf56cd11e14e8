"""Adding records."""
