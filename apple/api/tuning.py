"""What `apple tune` has measured on a machine, and what it chose."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from apple.api.base import Body
from apple.value import Value

Part = Literal["kernels", "workers", "forgets"]
PARTS: tuple[Part, ...] = get_args(Part)


class Tune(Value):
    parts: Annotated[tuple[Part, ...], Field(min_length=1)] = PARTS
    """What to measure. The rest keeps its earlier figures."""


class Trial(Body):
    setting: str
    value: int
    seconds: float
    chosen: bool


class Kernels(Body):
    compiled: bool
    """Whether the CPU has its compiled loop. Without a C compiler it has nothing to set."""
    lanes: PositiveInt | None
    strip: PositiveInt
    sparse_below: NonNegativeFloat
    block_units: dict[str, Literal[16, 32]]
    """For the shapes at which the GPU's usual layout was beaten. Only this changes bits."""
    trials: list[Trial]


class Workers(Body):
    count: PositiveInt | None
    """The fewest that do nearly the most work. Null where APPLE_WORKERS was set."""
    crowding: Annotated[dict[int, PositiveFloat], Field(min_length=1)]
    """For so many trainings at once, how many times longer each takes than alone."""


class Overheads(Body):
    """The seconds that a forget spends around its training."""

    device: Literal["cpu", "cuda"]
    kind: Literal["table", "image"]
    request: NonNegativeFloat = 0
    """Until its job is at work."""
    closing: NonNegativeFloat = 0
    """To publish, to end the job and to answer."""
    record: NonNegativeFloat = 0
    """For each that is forgotten."""
    destruction: NonNegativeFloat = 0
    """It follows a short training, and a long one hides it."""
    block: NonNegativeFloat = 0
    """More of the destruction, for each that changes, whatever its size."""
    shard: NonNegativeFloat = 0
    """For each that trains."""
    stage: NonNegativeFloat = 0
    slice: NonNegativeFloat = 0
    """For each that changes, whatever its size."""
    cut_cell: NonNegativeFloat = 0
    """For each cell or pixel of the slices that change."""
    rewritten_cell: NonNegativeFloat = 0
    """Of the blocks that change."""
    loaded_cell: NonNegativeFloat = 0
    """Of the shards that train, less the slices that the worker has already."""
    loaded_column: NonNegativeFloat = 0
    """For each column of those, each time that rows are encoded. An image is one."""
    sum: NonNegativeFloat = 0
    """For each of the sums from which `ridge` subtracts."""


class Launches(Body):
    """How the time of an architecture on the GPU goes with the shards that train together."""

    shared: Annotated[float, Field(ge=0, le=1)] = 0
    """The part of a step that further shards do not lengthen."""
    setup: NonNegativeFloat = 0
    """The seconds that a first step takes more, as to capture a graph."""
    shard_setup: NonNegativeFloat = 0
    """More of those, for each further shard."""
    opening: NonNegativeFloat = 0
    """The seconds of a task that no stage records, as to build a module and try a capture."""


class Forgets(Body):
    overheads: list[Overheads]
    start: NonNegativeFloat
    """The seconds until a worker that has yet to be started can train."""
    launches: dict[str, Launches] = Field(default_factory=dict)
    """By architecture and back end, and by back end alone for the others."""


class Tuning(Body):
    machine: str
    tuned_at: datetime | None = None
    """Null where this machine has never been tuned."""
    kernels: Kernels | None = None
    workers: Workers | None = None
    forgets: Forgets | None = None
    notes: list[str] = Field(default_factory=list)
