"""Sites, what they are asked, and the versions that had to do without them."""

from datetime import datetime
from typing import Any, cast

from sqlalchemy import JSON, UniqueConstraint
from sqlmodel import Field

from apple_server.storage.columns import VEILED_TEXT
from apple_server.storage.tables import NEVER_REUSED, Table, now

_JSON = cast(Any, JSON(none_as_null=True))


class Site(Table, table=True):
    """Its records are in the index as digests, under a source of its name. It goes with a request
    that names that source."""

    __table_args__ = (UniqueConstraint("dataset_id", "name"), NEVER_REUSED)

    id: int = Field(default=None, primary_key=True)
    dataset_id: int = Field(foreign_key="dataset.id")
    name: str = Field(sa_type=VEILED_TEXT)
    pseudonym: bytes
    label: str
    code: bytes | None = Field(default=None, index=True)
    """The hash of the secret in its last invitation."""
    code_expires_at: datetime | None = None
    """Null once the code is used."""
    node_key: bytes | None = None
    token: bytes | None = Field(default=None, index=True)
    """A hash. A revocation takes it away, with the node key."""
    sealing_key: bytes | None = None
    online: bool = False
    since: datetime = Field(default_factory=now)

    def shut_out(self) -> None:
        self.node_key = self.token = self.code = self.code_expires_at = None
        self.since = now()


class Ask(Table, table=True):
    """Ids for one site. Until it answers, nothing that it helped to train is used."""

    __table_args__ = NEVER_REUSED

    id: int = Field(default=None, primary_key=True)
    erasure_id: int | None = Field(foreign_key="erasure.id", index=True)
    """Null where it lifts tombstones."""
    dataset_id: int = Field(foreign_key="dataset.id")
    site_id: int | None = Field(foreign_key="site.id", index=True)
    """Null once it is closed: by an answer, or because the site is gone."""
    site: bytes
    """The pseudonym."""
    named: list[list[Any]] = Field(default_factory=list, sa_type=_JSON)
    """For each id, its kind, its position in the request, and its pseudonym."""
    blob_id: str | None = None
    """The ids, under the site's key. An open ask has none if a restore has lost them."""
    acknowledgement: dict[str, Any] | None = Field(default=None, sa_type=_JSON)
    closed_at: datetime | None = None


class Absence(Table, table=True):
    version_id: int = Field(foreign_key="version.id", primary_key=True)
    site_id: int = Field(foreign_key="site.id", primary_key=True)
