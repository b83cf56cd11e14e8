"""Backups, the journal that is kept apart, and restoring from the two."""
