"""Backups, and what a restore did."""

from datetime import datetime
from pathlib import Path

from pydantic import Field

from apple.api.base import Body
from apple.value import Value

SHORTEST_PASSPHRASE = 8


class NewBackup(Value):
    name: str = Field(min_length=1, max_length=255)
    """By which to find the file again. It is kept and shown in receipts, so it must name nobody."""
    passphrase: str = Field(min_length=SHORTEST_PASSPHRASE, repr=False)
    """The registry does not keep it."""


class Backup(Body):
    id: int
    name: str
    created_by: str
    created_at: datetime
    destroyed_at: datetime | None
    """When an admin recorded that no copy of it is left."""


class Restored(Body):
    home: Path
    backup: Backup
    journal: Path | None
    """The one that was applied. Null if its loss was accepted."""
    erasures: list[int]
    """Those since the backup, which were carried out again."""
    unfinished: list[int] = Field(default_factory=list)
    """Erasures that failed. Their data is not used, and each start tries them again."""
    lost_records: dict[str, int]
    """By dataset, how many were added after the backup."""
    lost_versions: list[str]
    """Made after the backup. Their numbers are not given out again."""
