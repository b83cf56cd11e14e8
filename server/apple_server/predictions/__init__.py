"""Predictions, evaluations and downloads, from clean stages only."""
