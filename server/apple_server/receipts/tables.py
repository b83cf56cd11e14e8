from sqlmodel import Field

from apple_server.storage.tables import Table


class Receipt(Table, table=True):
    """Written once. The envelope is the very text that callers get."""

    erasure_id: int = Field(foreign_key="erasure.id", primary_key=True)
    envelope: str
