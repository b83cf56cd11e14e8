"""Carries out a plan: trains the stages that are missing, a step of all chains at a time."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from apple.data.rows import arrow_schema
from apple.data.schema import Schema
from apple.graph.placement import in_training_order
from apple.graph.plan import Stage
from apple.models import features
from apple.models.architecture import Backend, Lesson, architecture
from apple.models.checkpoint import Checkpoint
from apple.recipe import Device, Recipe


@dataclass(frozen=True)
class Work:
    """The end of one shard's chain."""

    stages: Sequence[Stage]
    parent: Checkpoint | None
    """Of the first of those stages."""
    slices: Sequence[pa.Table]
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
) -> Iterator[list[Output]]:
    """Yields each step's outputs as soon as they exist."""
    alike: dict[Recipe, list[Work]] = {}
    for chain in work:
        alike.setdefault(recipe.of_shard(chain.stages[0].shard.index), []).append(chain)
    for own, chains in alike.items():  # shards of different shapes cannot share a launch
        yield from _build(own, schema, chains, device, cores, secret)


def _build(
    recipe: Recipe, schema: Schema, work: Sequence[Work], device: Device, cores: int, secret: bytes
) -> Iterator[list[Output]]:
    model = architecture(recipe.local(), schema)
    backend = model.backend(device)
    # Slices may differ in the features that they have cached.
    tables = [
        pa.concat_tables(map(in_training_order, chain.slices), promote_options="default")
        if chain.slices
        else arrow_schema(schema).empty_table()
        for chain in work
    ]
    encoded = [(model.encode(rows, device), features.targets(rows, schema)) for rows in tables]
    parents = [chain.parent for chain in work]
    del tables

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
