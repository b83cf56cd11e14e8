"""Training the ends of chains, and sealing their checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from apple.backbones.features import uncached
from apple.data.schema import Schema
from apple.graph.plan import Stage
from apple.models.architecture import Additive, Backend, Stored, architecture
from apple.models.build import Output, Work, build
from apple.models.checkpoint import Checkpoint
from apple.recipe import Device, Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members, union, within
from apple_server.tasks.arrow import Rows, conform, gather, read_table
from apple_server.workers.kept import STASH

BUNDLE_SECONDS = 0.1
"""Steps that end this soon after the last message wait for the next, and share its commit."""
SEALERS = 4


@dataclass(frozen=True)
class Uncut:
    """A slice that has no blob yet: some records of another."""

    superset: Rows
    members: Members


@dataclass(frozen=True)
class Assignment:
    """`Work`, with blobs in place of what they hold."""

    stages: Sequence[Stage]
    parent: Sealed | None
    slices: Sequence[Sealed | Uncut]


@dataclass(frozen=True)
class Amendment:
    """A stage to make from the sums of another, and the records in which the two differ."""

    stage: Stage
    sums: Sealed
    blocks: Sequence[Rows]
    added: Members
    removed: Members


@dataclass(frozen=True)
class Trained:
    stage: Stage
    blob: Sealed | None
    digest: str
    loss: float
    backend: Backend
    seconds: float
    sums: Sealed | None
    counted: int = 0
    """The records that its checkpoint says it has seen. In a private model, a noisy count."""
    costs: dict[str, float] | None = None


def read_checkpoint(blobs: Blobs, blob: Sealed) -> Checkpoint:
    return Checkpoint.from_bytes(blobs.open(blob))


def read_slice(blobs: Blobs, piece: Sealed | Uncut) -> pa.Table:
    if isinstance(piece, Uncut):
        return gather(blobs, [piece.superset], piece.members)
    return read_table(blobs, piece)


def train(
    blobs: Blobs,
    writer: str | None,
    recipe: Recipe,
    schema: Schema,
    assignments: Sequence[Assignment],
    device: Device,
    cores: int = 1,
    secret: bytes = b"",
    room: int = 0,
) -> Iterator[list[Trained]]:
    """With no writer it is a replay, which trusts no cached features and keeps only the digests.

    `room` is for slices that this worker keeps on the device, in bytes.
    """

    def rows_of(piece: Sealed | Uncut) -> pa.Table:
        rows = conform(read_slice(blobs, piece), schema)
        return rows if writer else uncached(rows)

    work = [
        Work(
            stages=assignment.stages,
            parent=read_checkpoint(blobs, assignment.parent) if assignment.parent else None,
            slices=[
                Stored(partial(rows_of, piece), piece.id if isinstance(piece, Sealed) else None)
                for piece in assignment.slices
            ],
        )
        for assignment in assignments
    ]
    STASH.room = room or STASH.room
    steps = build(recipe, schema, work, device, cores, secret, STASH if room else None)
    with closing(steps):  # no recall knows of its copy of the rows, which an error would keep
        yield from _bundled(steps, partial(sealed_output, blobs, writer))


def _bundled(
    steps: Iterator[list[Output]], seal: Callable[[Output], Trained]
) -> Iterator[list[Trained]]:
    """A quick step is hashed, encrypted and written while the next one trains."""
    sealing: list[Future[Trained]] = []
    with ThreadPoolExecutor(SEALERS) as sealers:
        since = time.monotonic()
        for outputs in steps:
            sealing += [sealers.submit(seal, output) for output in outputs]
            if time.monotonic() - since > BUNDLE_SECONDS:
                yield [one.result() for one in sealing]
                sealing, since = [], time.monotonic()
        if sealing:
            yield [one.result() for one in sealing]


def amend(
    blobs: Blobs,
    writer: str,
    recipe: Recipe,
    schema: Schema,
    order: Amendment,
    device: Device,
    cores: int,
) -> Iterator[list[Trained]]:
    """Yields nothing where the architecture wants a full build."""
    started, model = time.perf_counter(), architecture(recipe, schema)
    assert isinstance(model, Additive)
    changed = union([order.added, order.removed])
    rows = conform(gather(blobs, order.blocks, changed), schema)
    added, removed = (rows.filter(within(changed, own)) for own in (order.added, order.removed))
    if new := model.amend(read_checkpoint(blobs, order.sums), added, removed, device, cores):
        backend, seconds = model.backend(device), time.perf_counter() - started
        output = Output(
            order.stage, new.checkpoint, new.loss, backend, seconds, new.sums, new.costs
        )
        yield [sealed_output(blobs, writer, output)]


def find_backend(recipe: Recipe, schema: Schema, device: Device) -> Iterator[Backend]:
    yield architecture(recipe, schema).backend(device)


def find_cuda() -> Iterator[bool]:
    import torch

    yield torch.cuda.is_available()


def sealed_output(blobs: Blobs, writer: str | None, output: Output) -> Trained:
    def seal(tensors: Checkpoint | None) -> Sealed | None:
        return blobs.seal(tensors.to_bytes(), writer) if writer and tensors else None

    return Trained(
        stage=output.stage,
        blob=seal(output.checkpoint),
        digest=output.checkpoint.digest(),
        loss=output.loss,
        backend=output.backend,
        seconds=output.seconds,
        sums=seal(output.sums),
        counted=output.checkpoint.records,
        costs=output.costs,
    )
