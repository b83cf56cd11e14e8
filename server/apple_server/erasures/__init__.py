"""Forgetting: accepted at once, then carried out by a job."""
