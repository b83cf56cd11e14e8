"""Which data is in which model."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from apple.api.base import Body
from apple.api.erasures import Ids, Scope, SelectorKind


class Node(Body):
    id: str
    kind: Literal["source", "shard", "version", "export"]
    name: str
    dataset: str
    label: str | None = None
    records: int
    revoked: bool = False
    site: bool = False
    """A source whose rows stay where they are, or a shard that is a cohort of such."""
    left_out: list[str] = Field(default_factory=list)
    """The sites that a version was trained without, since they were offline, failed or refused."""
    evaluation: bool = False
    """A source whose records score versions, and train none."""
    stages: list[int] = Field(default_factory=list)
    """A shard's, in order, by the ids that a trace gives."""
    intact: int = 0
    """How many of those, from the first, are neither tainted nor destroyed."""
    model: str | None = None
    version: int | None = None
    """With `model`, of a version or an export."""
    aliases: list[str] = Field(default_factory=list)
    student: bool = False
    collected: bool = False
    """It is `revoked` by `apple gc`, and not by an erasure."""


class Edge(Body):
    start: str
    end: str
    records: int


class Lineage(Body):
    nodes: list[Node]
    edges: list[Edge]


class TraceQuery(Scope, Ids):
    pass


class Naming(Body):
    """An erasure that named an id."""

    erasure: int
    reference: str | None
    dataset: str | None
    """Null for all datasets."""
    matched: bool
    tombstone: bool
    """It still keeps the id from being added."""


class TracedId(Body):
    kind: SelectorKind
    id: str
    pseudonyms: list[str]
    """As receipts give it. A record's id with a slash has one for each way to read it."""
    records: int
    erasures: list[Naming]


class TracedSource(Body):
    dataset: str
    name: str
    label: str
    evaluation: bool
    records: int
    """Of those that were asked about."""


class TracedStage(Body):
    id: int
    dataset: str
    kind: str
    """Such as `checkpoint`, `score` or `export`."""
    place: str
    """A checkpoint's shard and slice, or the version that a score or an export was made from."""
    state: Literal["clean", "tainted", "destroyed", "withheld"]


class TracedVersion(Body):
    model: str
    version: int
    aliases: list[str]
    revoked_at: datetime | None


class TracedDownload(Body):
    model: str
    version: int
    by: str
    """The token's name."""
    at: datetime
    form: str
    labels: list[str]
    """Those under which it holds the data."""


class Trace(Body):
    """Where some data is, and all that was ever made from it."""

    ids: list[TracedId]
    sources: list[TracedSource]
    stages: list[TracedStage]
    exports: list[TracedStage]
    versions: list[TracedVersion]
    downloads: list[TracedDownload]
    unsearched: list[str] = Field(default_factory=list)
    """Datasets with no subject column. They may hold its subjects, and nothing can tell."""
    unasked: list[str] = Field(default_factory=list)
    """Sites that may hold its subjects and records. Only an erasure asks them."""
    partial: bool
    """The caller is not cleared for every label, so there may be more."""


class Origins(Body):
    """The sources that a version was trained on."""

    model: str
    version: int
    sources: list[TracedSource]
    erased: int
    """How many of its records have been taken out since. Their sources are no longer known."""
    left_out: list[str] = Field(default_factory=list)
    """The sites that it was trained without, since they were offline, failed or refused."""
    partial: bool
    """The caller is not cleared for every label, so there may be more."""
