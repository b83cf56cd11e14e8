"""Webhooks: entries of the audit log, sent in order to the addresses that an admin sets."""
