"""Metrics and logs. Neither holds a name, an id or a value that a user gave."""
