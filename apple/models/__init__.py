"""Architectures, their checkpoints, and how shards answer together."""
