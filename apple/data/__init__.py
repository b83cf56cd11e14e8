"""Schemas, and the readers that turn files into records."""
