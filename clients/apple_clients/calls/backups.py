"""Backups."""

from apple_clients.calls.jobs import JobCalls


class BackupCalls(JobCalls):
    pass
