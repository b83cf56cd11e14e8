"""Checking receipts and the audit log. It needs no registry, and trusts none."""
