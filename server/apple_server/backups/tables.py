"""What the registry remembers of its backups."""

from datetime import datetime
from typing import Any, cast

from sqlalchemy import JSON
from sqlmodel import Field

from apple_server.storage.tables import Table, now

_JSON = cast(Any, JSON(none_as_null=True))


class Backup(Table, table=True):
    id: int = Field(default=None, primary_key=True)
    name: str
    created_by: str
    created_at: datetime = Field(default_factory=now)
    destroyed_at: datetime | None = None
    records: dict[str, int] = Field(sa_type=_JSON)
    """For each dataset, the number that its next record would have got."""
    last_erasure: int
    open_erasures: list[int] = Field(sa_type=_JSON)
    """Those up to the last that were not done, and whose data it may still hold."""
    ahead: bool = False
    """An older backup was restored, so the registry no longer knows all that this one holds."""


class LostDownload(Table, table=True):
    """Of a version that was made after the backup that was restored, and so has no row."""

    id: int = Field(default=None, primary_key=True)
    dataset_id: int = Field(foreign_key="dataset.id")
    model: str
    version: int
    last_erasure: int
    """When the version was made. It holds nothing that this or an earlier one took out."""
    by: str
    labels: list[str] = Field(sa_type=_JSON)
    form: str
    at: datetime
