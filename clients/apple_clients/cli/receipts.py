"""Receipts, the audit log and traces."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
