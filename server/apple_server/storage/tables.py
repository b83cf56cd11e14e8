"""The metadata. It holds no value of a record, and ids only as keyed pseudonyms.

A column that names a source, or holds a figure or digest that a forget must end, is veiled.
"""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, cast

from sqlalchemy import JSON, Index, MetaData, UniqueConstraint
from sqlmodel import Field, SQLModel

from apple_server.storage.clock import now as now
from apple_server.storage.columns import VEILED_FLOAT, VEILED_JSON, VEILED_TEXT, OneOf

# An id that a job, a cache or a client may remember must never come to mean another row.
NEVER_REUSED = {"sqlite_autoincrement": True}


SYSTEM = "(registry)"
"""The actor of what the registry does by itself. No token can have this name."""


STAGE_KINDS = (
    "checkpoint",
    "round",
    "labels",
    "student",
    "score",
    "export",
    "audit",
    "impact",
    "plan",
)
"""Each must be in a stored release, which `make stored-release` makes."""
_STAGE_KIND: Any = OneOf(STAGE_KINDS)


def _serial() -> Any:
    return Field(default=None, primary_key=True)


def _json(default: Any) -> Any:
    """Each row gets a copy. Pydantic would inspect a factory's signature for every new row."""
    return Field(default=default, sa_type=cast(Any, JSON(none_as_null=True)))


class State(StrEnum):
    CLEAN = "clean"
    TAINTED = "tainted"
    """It saw a forgotten record. Nothing may use it, and its bytes are about to go."""
    DESTROYED = "destroyed"
    WITHHELD = "withheld"
    """A site has yet to say whether it saw one. Nothing may use it until then."""


UNTAINTED = State.CLEAN, State.WITHHELD


class Table(SQLModel):
    # Migrations can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )


class Identity(Table, table=True):
    """One row, which ties the database to its key store."""

    seal: bytes = Field(primary_key=True)


class Blob(Table, table=True):
    id: str = Field(primary_key=True)
    doomed: bool = Field(default=False, index=True)


class Token(Table, table=True):
    id: int = _serial()
    name: str = Field(unique=True)
    role: str
    clearances: list[str] | None = _json(None)
    """Null for every label."""
    hash: bytes = Field(unique=True)
    created_at: datetime = Field(default_factory=now)


class Replay(Table, table=True):
    """The answer to a write that carried an idempotency key."""

    key: bytes = Field(primary_key=True)
    answer: bytes | None = None
    """Encrypted under the request itself. Null while the first request is in progress."""
    created_at: datetime = Field(default_factory=now, index=True)


class Dataset(Table, table=True):
    id: int = _serial()
    name: str = Field(unique=True)
    schema_version: int | None = None
    next_record: int = 0
    erasures: int = 0
    """How many it has had. Work that began at an earlier count may not commit."""
    evaluations: int = 0
    """How often its evaluation set has grown."""
    labels: list[str] = _json([])
    """Every label that a source of it has had."""
    vacuum_by: datetime | None = None
    federated: bool = False
    """It has had a site."""
    created_at: datetime = Field(default_factory=now)


class SchemaVersion(Table, table=True):
    dataset_id: int = Field(foreign_key="dataset.id", primary_key=True)
    version: int = Field(primary_key=True)
    body: dict[str, Any] = _json({})


class Source(Table, table=True):
    """It goes, name and all, with its last record."""

    __table_args__ = (UniqueConstraint("dataset_id", "name"), NEVER_REUSED)

    id: int = _serial()
    dataset_id: int = Field(default=None, foreign_key="dataset.id")
    name: str = Field(sa_type=VEILED_TEXT)
    label: str
    records: int = 0
    evaluation: bool = False
    """Its records score versions, and train none."""
    expires_at: datetime | None = Field(default=None, index=True)
    federated: bool = False
    """It is a site. Its records are digests, with no rows behind them here."""


class Record(Table, table=True):
    """The index of the records that exist. A forget deletes from it at acceptance."""

    __table_args__ = (
        Index(None, "dataset_id", "id"),
        Index(None, "dataset_id", "subject"),
        {"sqlite_with_rowid": False},
    )

    dataset_id: int = Field(foreign_key="dataset.id", primary_key=True)
    number: int = Field(primary_key=True)
    source_id: int = Field(foreign_key="source.id", index=True)
    id: bytes
    subject: bytes | None
    content: bytes
    """Covers its source and its id too."""


class Block(Table, table=True):
    """The rows of a run of records, as they were added."""

    id: int = _serial()
    dataset_id: int = Field(foreign_key="dataset.id", index=True)
    first: int
    last: int
    members: bytes
    classes: list[str] = Field(default_factory=list, sa_type=VEILED_JSON)
    """Those that occur in it."""
    blob_id: str
    tainted: bool = Field(default=False, index=True)


class Slice(Table, table=True):
    """A root of the build graph: a set of records that stages read."""

    id: int = _serial()
    dataset_id: int = Field(foreign_key="dataset.id", index=True)
    state: str = State.CLEAN
    key: bytes | None = Field(index=True)
    """Once it is tainted, that of the members that have not departed."""
    records: int
    blob_id: str | None
    """A copy of its rows, so that a forget reads one shard and not the dataset. A cache."""
    members: bytes
    departed: bytes = b""


class Stage(Table, table=True):
    """Destruction empties all that was computed from records: key, digests, figures and blob."""

    __table_args__ = NEVER_REUSED

    id: int = _serial()
    dataset_id: int = Field(foreign_key="dataset.id")
    job_id: int = Field(foreign_key="job.id")
    kind: str = Field(default="checkpoint", sa_type=_STAGE_KIND)
    version_id: int | None = Field(default=None, foreign_key="version.id", index=True)
    """For a stage that is made from a version, and is not one of its own."""
    state: str = Field(default=State.CLEAN, index=True)
    key: bytes | None = Field(index=True)
    slice_id: int | None = Field(foreign_key="slice.id", index=True)
    label: str
    shard: int
    position: int
    seen: int
    blob_id: str | None
    sums_id: str | None = Field(default=None, index=True)
    """The blob from which an additive stage of the same `family` can be made. A cache."""
    family: bytes | None = None
    digest: str | None = Field(sa_type=VEILED_TEXT)
    started_from: str | None = Field(sa_type=VEILED_TEXT)
    """The digest of its parent. One key can have other bits on another fingerprint."""
    loss: float | None = Field(sa_type=VEILED_FLOAT)
    summary: dict[str, Any] | None = Field(default=None, sa_type=VEILED_JSON)
    device: str
    backend: str
    fingerprint: str
    seconds: float


class StageParent(Table, table=True):
    stage_id: int = Field(foreign_key="stage.id", primary_key=True)
    parent_id: int = Field(foreign_key="stage.id", primary_key=True, index=True)


class Model(Table, table=True):
    id: int = _serial()
    name: str = Field(unique=True)
    dataset_id: int = Field(foreign_key="dataset.id", index=True)
    recipe: dict[str, Any] = _json({})
    last_version: int = 0
    alert_margin: float = 0.02
    created_at: datetime = Field(default_factory=now)


class Version(Table, table=True):
    __table_args__ = (UniqueConstraint("model_id", "number"),)

    id: int = _serial()
    model_id: int = Field(foreign_key="model.id")
    number: int
    recipe: dict[str, Any] = _json({})
    device: str
    parts: dict[str, dict[str, Any]] = Field(default_factory=dict, sa_type=VEILED_JSON)
    """For each label, the `records`, the `stages` and the `digest` of its shards."""
    baseline: float | None = Field(default=None, sa_type=VEILED_FLOAT)
    """Its score, kept from its revocation until its successor has been held to it."""
    alert: str | None = None
    predecessor: int | None = None
    successor: int | None = None
    created_at: datetime = Field(default_factory=now)
    revoked_at: datetime | None = None

    def total(self, of: Literal["records", "stages"]) -> int:
        return sum(part[of] for part in self.parts.values())


class VersionStage(Table, table=True):
    version_id: int = Field(foreign_key="version.id", primary_key=True)
    stage_id: int = Field(foreign_key="stage.id", primary_key=True, index=True)


class Alias(Table, table=True):
    model_id: int = Field(foreign_key="model.id", primary_key=True)
    name: str = Field(primary_key=True)
    version_id: int = Field(foreign_key="version.id", index=True)


class Job(Table, table=True):
    id: int = _serial()
    kind: str
    requested_by: str = SYSTEM
    status: str = Field(default="queued", index=True)
    dataset_id: int = Field(foreign_key="dataset.id")
    model_id: int | None = Field(default=None, foreign_key="model.id")
    parameters: dict[str, Any] = _json({})
    lease: str | None = None
    holder: str | None = None
    lease_until: datetime | None = None
    failures: int = 0
    owed: bool = False
    """It has failed, and is tried again until it is done."""
    waits_for: list[int] | None = _json(None)
    """The sites without which it could not go on. Meanwhile its dataset runs other jobs."""
    stages_done: int = 0
    stages_to_do: int = 0
    cpu_seconds: float = 0
    notes: list[str] = _json([])
    result: dict[str, Any] = _json({})
    error: str | None = None
    created_at: datetime = Field(default_factory=now)
    finished_at: datetime | None = None


class Erasure(Table, table=True):
    id: int = _serial()
    reason: str
    requested_by: str
    reference: str | None = Field(index=True)
    received_at: datetime
    deadline: datetime
    records: int = 0
    stages_destroyed: int = 0
    unmatched: list[dict[str, Any]] = _json([])
    unsearched: list[str] = _json([])
    """The datasets in which its subjects could not be looked for."""
    restored: bool = False
    """A restore has carried it out again, or has lost its receipt."""
    accepted_at: datetime = Field(default_factory=now)


class ErasureJob(Table, table=True):
    """One job to a dataset, shared by all the requests that wait for it."""

    erasure_id: int = Field(foreign_key="erasure.id", primary_key=True)
    job_id: int = Field(foreign_key="job.id", primary_key=True, index=True)
    members: bytes
    """The numbers that its records had there."""


class Revocation(Table, table=True):
    erasure_id: int = Field(foreign_key="erasure.id", primary_key=True)
    version_id: int = Field(foreign_key="version.id", primary_key=True)
    aliases: list[str] = _json([])


class Selector(Table, table=True):
    """What a request named, whether it matched or not."""

    id: int = _serial()
    erasure_id: int = Field(foreign_key="erasure.id", index=True)
    dataset_id: int | None = Field(foreign_key="dataset.id")
    """Null for every dataset."""
    kind: str
    pseudonym: bytes = Field(index=True)
    source: bytes | None
    matched: bool
    tombstone: bool
    """It keeps what it names from being added."""


class Download(Table, table=True):
    id: int = _serial()
    version_id: int = Field(foreign_key="version.id", index=True)
    by: str
    labels: list[str] = _json([])
    """Those whose shards it held."""
    form: str
    at: datetime = Field(default_factory=now)


class Entry(Table, table=True):
    """Of the audit log. The body is the very text that was hashed."""

    number: int = Field(primary_key=True)
    body: str
    hash: bytes
