"""Tags, search, alias history, diffs, cards and garbage collection."""

from apple_clients.calls.jobs import JobCalls


class CatalogCalls(JobCalls):
    pass
