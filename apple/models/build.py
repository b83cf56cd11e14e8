"""Carries out a plan: trains the stages that are missing, a step of all chains at a time."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from apple.data.rows import arrow_schema
from apple.data.schema import Schema
from apple.graph.placement import in_training_order
from apple.graph.plan import Stage
from apple.models import features
from apple.models.architecture import Architecture, Backend, Lesson, Resident, Stored, architecture
from apple.models.checkpoint import Checkpoint
from apple.recipe import Device, Recipe
from apple.stash import Stash


@dataclass(frozen=True)
class Work:
    """The end of one shard's chain."""

    stages: Sequence[Stage]
    parent: Checkpoint | None
    """Of the first of those stages."""
    slices: Sequence[pa.Table | Stored]
    """The rows of every slice of the shard, in order, those of earlier stages included."""


@dataclass(frozen=True)
class Output:
    stage: Stage
    checkpoint: Checkpoint
    loss: float
    backend: Backend
    seconds: float
    """Of the step that it shared with the other chains."""
    sums: Checkpoint | None = None
    costs: dict[str, float] | None = None


def build(
    recipe: Recipe,
    schema: Schema,
    work: Sequence[Work],
    device: Device,
    cores: int = 1,
    secret: bytes = b"",
    stash: Stash[Any] | None = None,
) -> Generator[list[Output], None, None]:
    """Yields each step's outputs as soon as they exist. The `stash` changes no bit.

    With one, the rows are on the device until it ends or is closed.
    """
    alike: dict[Recipe, list[Work]] = {}
    for chain in work:
        alike.setdefault(recipe.of_shard(chain.stages[0].shard.index), []).append(chain)
    for own, chains in alike.items():  # shards of different shapes cannot share a launch
        model = architecture(own.local(), schema)
        with ExitStack() as held:
            encoded = [_encoded(model, schema, chain, device, stash, held) for chain in chains]
            yield from _steps(model, chains, encoded, device, cores, secret)


def _encoded(
    model: Architecture[Any],
    schema: Schema,
    chain: Work,
    device: Device,
    stash: Stash[Any] | None,
    held: ExitStack,
) -> tuple[Any, NDArray[Any]]:
    slices = list(map(_ordered, chain.slices))
    if stash and slices and isinstance(model, Resident):
        resident = model.resident(slices, chain.stages[-1], stash, device)
        if resident is not None:
            return held.enter_context(resident)
    # Slices may differ in the features that they have cached.
    tables = [piece.read() for piece in slices] or [arrow_schema(schema).empty_table()]
    rows = pa.concat_tables(tables, promote_options="default")
    return model.encode(rows, device), features.targets(rows, schema)


def _ordered(piece: pa.Table | Stored) -> Stored:
    if isinstance(piece, Stored):
        return Stored(lambda: in_training_order(piece.read()), piece.name)
    return Stored(lambda: in_training_order(piece))


def _steps(
    model: Architecture[Any],
    work: Sequence[Work],
    encoded: Sequence[tuple[Any, NDArray[Any]]],
    device: Device,
    cores: int,
    secret: bytes,
) -> Iterator[list[Output]]:
    backend, parents = model.backend(device), [chain.parent for chain in work]
    for step in range(max(len(chain.stages) for chain in work)):
        started = time.perf_counter()
        active = [index for index, chain in enumerate(work) if step < len(chain.stages)]
        lessons = [
            Lesson(work[i].stages[step], parents[i], *encoded[i], cores, secret) for i in active
        ]
        learned = model.train(lessons, device)
        for index, result in zip(active, learned, strict=True):
            parents[index] = result.checkpoint
        seconds = time.perf_counter() - started
        yield [
            Output(
                lesson.stage,
                result.checkpoint,
                result.loss,
                backend,
                seconds,
                result.sums,
                result.costs,
            )
            for lesson, result in zip(lessons, learned, strict=True)
        ]
