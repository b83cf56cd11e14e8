"""Tags, search, alias history, diffs, cards and garbage collection."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from apple.api.base import Body, Name
from apple.api.models import Status
from apple.value import Value

MOST_TAGS = 100

TagValue = Annotated[str, Field(max_length=1000)]
AliasAction = Literal["moved", "removed", "protected", "unprotected"]
Cause = Literal["request", "training", "erasure"]


class VersionChange(Value):
    """What is left out stays as it is."""

    description: Annotated[str, Field(max_length=10_000)] | None = None
    tags: dict[Name, TagValue | None] = Field(default_factory=dict)
    """Null removes a tag."""


class ModelChange(VersionChange):
    alert_margin: Annotated[float, Field(ge=0)] | None = None


class ModelSearch(Value):
    """All that is given must hold."""

    text: Annotated[str, Field(max_length=200)] = ""
    """Each of its words occurs in the model's name, the description or the tags, in any case."""
    tags: Annotated[dict[Name, TagValue | None], Field(max_length=MOST_TAGS)] = Field(
        default_factory=dict
    )
    """Null stands for any value."""
    dataset: str | None = None


class VersionSearch(ModelSearch):
    model: str | None = None
    status: Status | None = None


class AliasChange(Body):
    alias: str
    action: AliasAction
    former: int | None
    """The version that it named before, if any."""
    version: int | None
    """The version that it named after, if any."""
    by: str
    at: datetime
    cause: Cause
    reason: str | None
    """In the words of whoever made the request."""


class Share(Body):
    """Some records of one source."""

    source: str | None
    """Null for records that have been erased since, or that the caller may no longer see."""
    label: str | None
    records: int


class DataDiff(Body):
    shared: int
    gained: list[Share]
    lost: list[Share]


class StageDiff(Body):
    shared: int
    rebuilt: int
    """Both versions have a stage at that place, but not the same one."""
    added: int
    dropped: int


class SettingDiff(Body):
    name: str
    before: Any
    after: Any


class MetricDiff(Body):
    name: str
    before: float | None
    after: float | None
    """Null where the version has no scores, as when it is revoked."""


class Diff(Body):
    """Of the shards that the caller is cleared for."""

    before: str
    after: str
    """Each as `MODEL:3`."""
    data: DataDiff
    stages: StageDiff
    recipe: list[SettingDiff]
    """The settings that differ."""
    metrics: list[MetricDiff]


class Card(Body):
    model: str
    version: int
    markdown: str


class Collect(Value):
    """With neither `keep_last` nor `older_than_days`, every ready version stays."""

    keep_last: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """Collect the versions with no alias, but for each model's newest so many ready ones."""
    older_than_days: Annotated[float, Field(ge=0, le=36_500)] | None = None
    """Collect the versions with no alias that are older. With `keep_last`, both must hold."""
    model: str | None = None
    """Only this model's versions, and its dataset's stages."""
    dry_run: bool = False


class Collected(Body):
    """What was freed, or in a dry run what would be."""

    dry_run: bool
    versions: list[str] = Field(default_factory=list)
    """Each as `MODEL:3`."""
    stages: int = 0
    slices: int = 0
    bytes: int = 0
    busy: list[str] = Field(default_factory=list)
    """Datasets whose stages were left alone, since a job on them has not ended."""
