"""Models, their versions and their aliases."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from apple.api.base import Body, Device, Name
from apple.api.predictions import Scores
from apple.recipe import Recipe, RecipeChoices
from apple.value import Value

LATEST = "latest"


class NewModel(Value):
    name: Name
    dataset: str | None = None
    """May be left out where there is only one, or one with the model's name."""
    recipe: RecipeChoices = RecipeChoices()


class Model(Body):
    name: str
    dataset: str
    recipe: Recipe
    """What the next training uses. Each version keeps its own."""
    aliases: dict[str, int]
    created_at: datetime


class Training(Value):
    """The first training creates the model. Later choices amend its recipe for new versions."""

    dataset: str | None = None
    recipe: RecipeChoices = RecipeChoices()
    device: Device = "auto"
    rebuild: bool = False
    """Build every stage afresh, on one fingerprint."""


class Stage(Body):
    id: int
    label: str
    shard: int
    slice: int
    records: int
    """How many it has seen: its own slice and those before."""
    state: Literal["clean", "tainted", "destroyed"]
    backend: str
    fingerprint: str
    digest: str | None
    loss: float | None
    seconds: float


class Version(Body):
    model: str
    version: int
    status: Literal["ready", "revoked"]
    dataset: str
    recipe: Recipe
    device: Literal["cpu", "cuda"]
    labels: list[str]
    """Those of its shards that the caller is cleared for. Counts and digest are of these alone."""
    records: int
    stages_total: int
    digest: str | None
    """Of all its tensors: equal digests mean equal bits. Null once it is revoked."""
    aliases: list[str]
    scores: Scores | None
    """On the evaluation set, for a caller who is cleared for the whole dataset."""
    alert: str | None
    predecessor: int | None
    successor: int | None
    created_at: datetime
    revoked_at: datetime | None


class VersionDetail(Version):
    stages: list[Stage]


class AliasTarget(Value):
    version: Annotated[int, Field(ge=1, lt=2**31)] | str
    """A number, or another alias."""


class Alias(Body):
    model: str
    alias: str
    version: int
