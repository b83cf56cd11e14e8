"""Datasets, their schemas, their sources and their records."""
