"""Exports."""

from apple_clients.calls.jobs import JobCalls


class ExportCalls(JobCalls):
    pass
