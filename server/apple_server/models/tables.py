"""What people write about models and versions, and what became of aliases and old versions."""

from datetime import datetime
from typing import Any, cast

from sqlalchemy import JSON
from sqlmodel import Field

from apple_server.storage.tables import Table, now


class Note(Table):
    description: str = ""
    tags: dict[str, str] = Field(default_factory=dict, sa_type=cast(Any, JSON(none_as_null=True)))
    folded: str = ""
    """Both, case-folded for search: SQLite folds ASCII alone."""


class ModelNote(Note, table=True):
    model_id: int = Field(foreign_key="model.id", primary_key=True)


class VersionNote(Note, table=True):
    version_id: int = Field(foreign_key="version.id", primary_key=True)


class Protection(Table, table=True):
    """It is on the name, so that a trainer cannot bring back an alias that an admin removed."""

    model_id: int = Field(foreign_key="model.id", primary_key=True)
    alias: str = Field(primary_key=True)


class AliasChange(Table, table=True):
    id: int = Field(default=None, primary_key=True)
    model_id: int = Field(foreign_key="model.id", index=True)
    alias: str
    action: str
    former: int | None
    version: int | None
    by: str
    cause: str
    reason: str | None
    at: datetime = Field(default_factory=now)


class CollectedVersion(Table, table=True):
    """Says why the version has a `revoked_at`, which is what keeps every reader from its stages."""

    version_id: int = Field(foreign_key="version.id", primary_key=True)
