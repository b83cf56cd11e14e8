"""The migrations that make and upgrade the metadata tables."""
