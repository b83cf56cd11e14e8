"""Keeping a backbone's features in the blocks, each beside the record that it came from.

They need no logic for forgetting: slices copy them with their rows, and both go together.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from sqlmodel import Session, col, select

from apple.backbones.features import reads_features
from apple.data.schema import Schema
from apple.recipe import Device, Recipe
from apple_server.datasets.records import blocks_holding
from apple_server.graph.layout import Holding, Layout
from apple_server.jobs.lease import Lease
from apple_server.storage.blobs import Sealed
from apple_server.storage.members import Members, members_of, overlap, union, unpack
from apple_server.storage.tables import Block, Record, Slice, Source, State
from apple_server.tasks.features import add_features, pin_backbone

TASK_ROWS: dict[Device, int] = {"cpu": 1_024, "cuda": 16_384}
"""Each task ends in a commit. The more rows it has, the fuller are a GPU's batches."""
TASK_BLOCKS = 1_024


def with_pinned_backbone(lease: Lease, recipe: Recipe, schema: Schema) -> Recipe:
    """It may download, so it belongs outside every transaction."""
    if recipe.backbone:
        (recipe,) = lease.run(lease.crew.cutters, [partial(pin_backbone, recipe, schema)])
    return recipe


def cache_features(
    lease: Lease, recipe: Recipe, schema: Schema, layout: Layout, device: Device
) -> None:
    """For the layout's records and the evaluation set. What it leaves out is computed when read."""
    # Destruction waits for an erasure's preparation, and must not wait for a backbone.
    if lease.urgent or not reads_features(recipe):
        return
    store, pool, dataset_id = lease.store, lease.crew.trainers[device], lease.job.dataset_id
    with store.db.read() as session:
        own = [holding.members for holding in layout.values()]
        wanted = union([*own, _evaluation_records(session, dataset_id)])
        # A tainted block still holds forgotten rows, and nothing may be made from those.
        blocks = [b for b in blocks_holding(session, dataset_id, wanted) if not b.tainted]
    adding = partial(add_features, store.blobs, lease.token, recipe, schema)
    tasks = [
        partial(adding, {block.id: store.sealed(block.blob_id) for block in group}, device)
        for group in _groups(blocks, min(TASK_ROWS[device], len(wanted) // pool.size))
    ]
    dropped: set[int] = set()
    for made in lease.run(pool, tasks):
        with lease.commit() as (session, _):
            dropped.update(_drop_copies(lease, session, _swap(lease, session, made)))
    for piece, holding in layout.items():
        if holding.superset and holding.superset.id in dropped:
            layout[piece] = Holding(holding.members)


def _evaluation_records(session: Session, dataset_id: int) -> Members:
    sources = select(Source.id).where(Source.dataset_id == dataset_id, col(Source.evaluation))
    return members_of(session.exec(select(Record.number).where(col(Record.source_id).in_(sources))))


def _groups(blocks: Sequence[Block], rows: int) -> Iterator[list[Block]]:
    group, held = [], 0
    for block in blocks:
        group.append(block)
        held += len(unpack(block.members))
        if held >= rows or len(group) == TASK_BLOCKS:
            yield group
            group, held = [], 0
    if group:
        yield group


def _swap(lease: Lease, session: Session, made: dict[int, Sealed]) -> Members:
    """Only a forget changes a block otherwise, and after one the lease commits nothing."""
    blocks = [session.get_one(Block, block_id) for block_id in made]
    lease.store.keep(session, list(made.values()))
    lease.store.doom(session, [block.blob_id for block in blocks])
    for block in blocks:
        block.blob_id = made[block.id].id
    return union(unpack(block.members) for block in blocks)


def _drop_copies(lease: Lease, session: Session, records: Members) -> list[int]:
    """Slices that were cut before lack the column. They are cut again when they are needed."""
    copies = select(Slice).where(
        Slice.dataset_id == lease.job.dataset_id,
        Slice.state == State.CLEAN,
        col(Slice.blob_id).is_not(None),
    )
    stale = [piece for piece in session.exec(copies) if overlap(unpack(piece.members), records)]
    lease.store.doom(session, [piece.blob_id for piece in stale])
    for piece in stale:
        piece.blob_id = None
    return [piece.id for piece in stale]
