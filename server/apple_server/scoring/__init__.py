"""Scoring versions on their dataset's evaluation set."""
