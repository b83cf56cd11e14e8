"""Making sure that the rows of a slice are in a blob of their own."""

from collections.abc import Collection, Iterator
from functools import partial

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.graph.plan import Slice
from apple_server.datasets.records import rows_holding
from apple_server.graph.layout import Layout
from apple_server.graph.shortcuts import evict_sums
from apple_server.jobs.lease import Lease
from apple_server.storage import tables
from apple_server.storage.blobs import Sealed
from apple_server.storage.database import batches
from apple_server.storage.members import pack, union, unpack
from apple_server.storage.store import Store
from apple_server.storage.tables import Alias, State, VersionStage
from apple_server.tasks.arrow import Rows
from apple_server.tasks.cutting import cut
from apple_server.tasks.training import Uncut

_KEYED = select(tables.Slice).where(col(tables.Slice.key).in_(bindparam("keys", expanding=True)))


def cut_out(lease: Lease, layout: Layout, pieces: Collection[Slice]) -> dict[Slice, Sealed]:
    """From the slice that each descends from, where that is still there, else from the blocks."""
    store, order = lease.store, list(pieces)
    cutting = partial(cut, store.blobs, lease.token)
    tasks, from_blocks = [], {}
    for name, piece in enumerate(order):
        members, superset = layout[piece].members, layout[piece].superset
        if superset and superset.blob_id:
            rows = Rows(store.sealed(superset.blob_id), unpack(superset.members))
            tasks.append(partial(cutting, [rows], {name: members}))
        else:
            from_blocks[name] = members
    if from_blocks:
        with store.db.read() as session:
            blocks = rows_holding(store, session, lease.job.dataset_id, union(from_blocks.values()))
        tasks.append(partial(cutting, blocks, from_blocks))
    return {order[made.name]: made.blob for made in lease.run(lease.crew.cutters, tasks)}


def uncut(store: Store, layout: Layout, piece: Slice) -> Sealed | Uncut | None:
    """Where a piece can be read before it is provided: in the slice that it descends from."""
    members, superset = layout[piece].members, layout[piece].superset
    if not (superset and superset.blob_id):
        return None
    blob = store.sealed(superset.blob_id)
    if superset.state == State.CLEAN and superset.key == piece.key:
        return blob
    return Uncut(Rows(blob, unpack(superset.members)), members)


def provide(
    lease: Lease, layout: Layout, pieces: Collection[Slice], to_do: int | None = None
) -> dict[bytes, tables.Slice]:
    """The stored slice, with its blob, for the key of each piece.

    `to_do` is how many stages the job has yet to train, for whoever watches it.
    """
    with lease.store.db.read() as session:
        stored = dict(_clean_slices(session, [piece.key for piece in pieces]))
    lacking = [p for p in pieces if p.key not in stored or stored[p.key].blob_id is None]
    if not lacking and to_do is None:
        return stored

    blobs = cut_out(lease, layout, lacking)
    with lease.commit() as (session, job):
        if to_do is not None:
            job.stages_to_do = job.stages_done + to_do
        lease.store.keep(session, list(blobs.values()))
        for piece, blob in blobs.items():
            row = stored.get(piece.key) or _new_row(job.dataset_id, layout, piece)
            row.blob_id = blob.id
            session.add(row)
            stored[piece.key] = row
    return stored


def slice_row(session: Session, dataset_id: int, layout: Layout, piece: Slice) -> tables.Slice:
    """With or without its blob."""
    row = dict(_clean_slices(session, [piece.key])).get(piece.key)
    session.add(row := row or _new_row(dataset_id, layout, piece))
    session.flush()
    return row


def evict_unused(lease: Lease, session: Session) -> None:
    """Drops the copies that no aliased version reads, or each version would keep the dataset."""
    in_use = (
        select(tables.Stage.slice_id)
        .join(VersionStage)
        .join(Alias, col(Alias.version_id) == VersionStage.version_id)
        .where(col(tables.Stage.slice_id).is_not(None))
    )
    unused = select(tables.Slice).where(
        tables.Slice.dataset_id == lease.job.dataset_id,
        col(tables.Slice.blob_id).is_not(None),
        col(tables.Slice.id).not_in(in_use),
    )
    pieces = session.exec(unused).all()
    lease.store.doom(session, [piece.blob_id for piece in pieces])
    for piece in pieces:
        piece.blob_id = None
    evict_sums(lease.store, session, lease.job.dataset_id)


def _new_row(dataset_id: int, layout: Layout, piece: Slice) -> tables.Slice:
    members = pack(layout[piece].members)
    return tables.Slice(
        dataset_id=dataset_id, key=piece.key, records=piece.records, blob_id=None, members=members
    )


def _clean_slices(session: Session, keys: list[bytes]) -> Iterator[tuple[bytes, tables.Slice]]:
    for some in batches(keys):
        for found in session.exec(_KEYED, params={"keys": some}):
            if found.key and found.state == State.CLEAN:
                yield found.key, found
