"""Backups, and what a restore did."""

from datetime import datetime

from apple.api.base import Body


class Backup(Body):
    id: int
    name: str
    created_by: str
    created_at: datetime
    destroyed_at: datetime | None
    """When an admin recorded that no copy of it is left."""
