"""Receipts, the audit log and traces."""

from apple_clients.calls.jobs import JobCalls


class ReceiptCalls(JobCalls):
    pass
