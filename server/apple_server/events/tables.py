"""The addresses, and how far each has come through the audit log."""

from datetime import datetime

from sqlalchemy import JSON
from sqlmodel import Field

from apple_server.storage.tables import NEVER_REUSED, Table, now


class Webhook(Table, table=True):
    __table_args__ = NEVER_REUSED

    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    url: str
    format: str
    events: list[str] = Field(sa_type=JSON)
    namespace: str
    salt: bytes
    """With the registry's secret it gives the webhook's, which is therefore never stored."""
    bearer: bytes | None
    """Encrypted."""
    cursor: int
    """It needs no entry up to this one."""
    due_at: datetime = Field(default_factory=now)
    """No attempt starts before this: one is under way, or the last one failed."""
    created_at: datetime = Field(default_factory=now)


class Delivery(Table, table=True):
    webhook_id: int = Field(foreign_key="webhook.id", primary_key=True)
    entry: int = Field(primary_key=True)
    type: str
    attempts: int = 0
    attempted_at: datetime = Field(default_factory=now)
    delivered: bool = False
    error: str | None = None
