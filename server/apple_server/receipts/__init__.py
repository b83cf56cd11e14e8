"""Receipts, the audit log and traces."""
