"""Webhooks."""

from apple_clients.calls.jobs import JobCalls


class EventCalls(JobCalls):
    pass
