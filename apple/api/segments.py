"""Impact, plans and reshaping."""

from typing import Annotated, Any, Literal

from pydantic import Field

from apple.api.base import Body, Id
from apple.api.predictions import Scores
from apple.recipe import Arch, RecipeChoices, Shards, Slices
from apple.value import Value

Place = Literal["own", "last"]


class ImpactOrder(Value):
    most_sources: Annotated[int, Field(ge=0, le=1_000)] = 10
    """How many sources to train a model without, the largest first. One that has a shard to
    itself needs no training, and does not count."""


class Cost(Body):
    """Of a forget. For one record, it is the mean over the records."""

    stages: float
    """To train again."""
    seconds: float
    """What those stages took when they were built."""


class Part(Body):
    label: str
    records: int
    without: Scores | None
    """Null if nothing is left without it, or if it was not tried."""
    loses: float | None
    """By how much the `measure` is worse without it. Below 0, it is better."""
    forget: Cost


class ShardImpact(Part):
    """Its `forget` is that of one of its records."""

    shard: int


class SourceImpact(Part):
    """Its `forget` is that of the whole source."""

    source: str
    tried: bool


class Study(Body):
    model: str
    version: int
    job: int
    notes: list[str]


class Studies(Body):
    """The job behind each kind of findings that a version has. Null where it has none."""

    impact: int | None
    plan: int | None
    audit: int | None


class Impact(Study):
    scores: Scores
    """Of the whole version, on the evaluation set."""
    measure: Literal["log_loss", "rmse", "bits_per_character"]
    shards: list[ShardImpact]
    """Those that it loses most without come first."""
    sources: list[SourceImpact]


class PlanOrder(Value):
    shards: Annotated[tuple[Shards, ...], Field(min_length=1, max_length=8)] = (1, 4, 20)
    slices: Annotated[tuple[Slices, ...], Field(min_length=1, max_length=4)] | None = None
    """By default 1 and 5, or the recipe's periods if it has those."""
    arch: Arch | None = None
    """By default the version's own, if that has any use for shards."""


class Point(Body):
    arch: Arch
    shards: Shards
    slices: int | None
    """Null for periods."""
    current: bool
    """This is the version itself."""
    scores: Scores
    stages: int
    seconds: float
    """Of training all of it."""
    forget: Cost
    """Of one record."""


class Plan(Study):
    points: list[Point]


class Reshaping(Value):
    at_risk: Annotated[tuple[Id, ...], Field(max_length=1_000)] = ()
    """Sources that are likely to be withdrawn. Those with an expiry date always count."""
    place: Place | None = None
    """An own shard or the last slices. By default each source's size decides."""


class Proposal(Body):
    model: str
    version: int
    recipe: RecipeChoices
    """In full, with sources by name. The registry keeps no copy."""
    changes: list[str]
    """Empty if there is nothing to gain."""
    notes: list[str]

    def settings(self) -> dict[str, Any]:
        """The recipe, as the SDK's `train` takes it."""
        return self.recipe.model_dump(exclude_none=True)
