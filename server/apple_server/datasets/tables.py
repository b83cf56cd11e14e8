from datetime import datetime

from sqlmodel import Field

from apple_server.storage.tables import Table


class LostSource(Table, table=True):
    """The terms of a source whose records a restore lost. They hold when it is added again."""

    dataset_id: int = Field(foreign_key="dataset.id", primary_key=True)
    pseudonym: bytes = Field(primary_key=True)
    label: str
    evaluation: bool
    expires_at: datetime | None


SOURCE_TERMS = {"label", "evaluation", "expires_at"}
"""What it shares with a `Source`."""
