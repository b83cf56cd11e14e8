"""Training the ends of chains, and sealing their checkpoints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from apple.backbones.features import uncached
from apple.data.schema import Schema
from apple.graph.plan import Stage
from apple.models.architecture import Backend, Device, architecture
from apple.models.build import Work, build
from apple.models.checkpoint import Checkpoint
from apple.recipe import Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.tasks.arrow import conform, read_table


@dataclass(frozen=True)
class Assignment:
    """`Work`, with blobs in place of what they hold."""

    stages: Sequence[Stage]
    parent: Sealed | None
    slices: Sequence[Sealed]


@dataclass(frozen=True)
class Trained:
    stage: Stage
    blob: Sealed | None
    digest: str
    loss: float
    backend: Backend
    seconds: float


def read_checkpoint(blobs: Blobs, blob: Sealed) -> Checkpoint:
    return Checkpoint.from_bytes(blobs.open(blob))


def train(
    blobs: Blobs,
    writer: str | None,
    recipe: Recipe,
    schema: Schema,
    assignments: Sequence[Assignment],
    device: Device,
) -> Iterator[list[Trained]]:
    """With no writer it is a replay, which trusts no cached features and keeps only the digests."""

    def rows_of(blob: Sealed) -> pa.Table:
        rows = conform(read_table(blobs, blob), schema)
        return rows if writer else uncached(rows)

    work = [
        Work(
            stages=assignment.stages,
            parent=read_checkpoint(blobs, assignment.parent) if assignment.parent else None,
            slices=list(map(rows_of, assignment.slices)),
        )
        for assignment in assignments
    ]
    for outputs in build(recipe, schema, work, device):
        yield [
            Trained(
                stage=output.stage,
                blob=blobs.seal(output.checkpoint.to_bytes(), writer) if writer else None,
                digest=output.checkpoint.digest(),
                loss=output.loss,
                backend=output.backend,
                seconds=output.seconds,
            )
            for output in outputs
        ]


def find_backend(recipe: Recipe, schema: Schema, device: Device) -> Iterator[Backend]:
    yield architecture(recipe, schema).backend(device)


def find_cuda() -> Iterator[bool]:
    import torch

    yield torch.cuda.is_available()
