"""Durable jobs: rows with leases."""
