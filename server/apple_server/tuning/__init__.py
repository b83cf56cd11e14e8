"""Measuring this machine, the settings that follow, and the time that a forget will take."""
