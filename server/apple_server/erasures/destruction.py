"""Destroying all that the accepted requests of a dataset have tainted."""

from collections.abc import Sequence
from functools import partial

from sqlmodel import Session, col, select, update

from apple_server.errors import StoreError
from apple_server.graph.shortcuts import awaits_shortcut
from apple_server.graph.taint import doom_tainted
from apple_server.jobs.lease import Lease
from apple_server.storage.members import Members, members_of, pack, unpack
from apple_server.storage.store import Store
from apple_server.storage.tables import Block, Dataset, Job, Record, now
from apple_server.tasks.arrow import Rows
from apple_server.tasks.cutting import Cut, rewrite


def destroy(lease: Lease) -> None:
    """Each step can be done again, so a crash between two of them loses nothing."""
    store = lease.store
    # Read before the doom, so that the rows of a later forget outlast the sums that hold them.
    with store.db.read() as session:
        tainted = select(Block).where(Block.dataset_id == lease.job.dataset_id, col(Block.tainted))
        blocks = session.exec(tainted).all()
        survivors = {block.id: _survivors(session, block) for block in blocks}
    # These first: it takes no room on a full disk, and nothing that could be damaged is read.
    with store.db.write() as session:
        if awaits_shortcut(lease, session):
            return
        doom_tainted(store, session, lease.job.dataset_id)
    store.purge()
    try:
        _rewrite_blocks(lease, blocks, survivors)
    finally:
        store.purge()
        vacuum_if_due(store)
        store.db.scrub()


def vacuum_if_due(store: Store) -> None:
    due = col(Dataset.vacuum_by) <= now()
    with store.db.read() as session:
        datasets = session.exec(select(Dataset.id, Dataset.erasures).where(due)).all()
    if not datasets:
        return
    store.db.vacuum()
    with store.db.write() as session:
        for dataset, erasures in datasets:
            unchanged = col(Dataset.id) == dataset, col(Dataset.erasures) == erasures
            session.exec(update(Dataset).where(*unchanged).values(vacuum_by=None))
    store.db.scrub()


def _rewrite_blocks(lease: Lease, blocks: Sequence[Block], survivors: dict[int, Members]) -> None:
    store = lease.store
    rewriting = partial(rewrite, store.blobs, lease.token)
    tasks = [
        partial(rewriting, block.id, Rows(store.sealed(block.blob_id), unpack(block.members)), kept)
        for block in blocks
        if len(kept := survivors[block.id])
    ]
    outcomes = dict(lease.heedless.run(lease.crew.cutters, tasks))
    faults = {key: str(made) for key, made in outcomes.items() if isinstance(made, StoreError)}
    rewritten = {key: made for key, made in outcomes.items() if isinstance(made, Cut)}
    blocks = [block for block in blocks if block.id not in faults]

    # Taking rows out can bring nothing back, so a forget that came since need not stop it.
    with lease.heedless.commit() as (session, job):
        store.keep(session, [made.blob for made in rewritten.values()])
        store.doom(session, [block.blob_id for block in blocks])
        had = {name for block in blocks for name in block.classes}
        for block in blocks:
            _swap(session, block.id, rewritten.get(block.id), survivors[block.id])
        _flag_emptied_classes(session, job, had)
    if faults:
        raise StoreError(
            f"{' '.join(faults.values())} The other records in it cannot be saved from there. "
            "Put it back from a copy of the blobs folder, or retire the sources that it holds."
        )


def _survivors(session: Session, block: Block) -> Members:
    own = col(Record.number).between(block.first, block.last)
    query = select(Record.number).where(Record.dataset_id == block.dataset_id, own)
    return members_of(session.exec(query))


def _swap(session: Session, block_id: int, rewritten: Cut | None, survivors: Members) -> None:
    block = session.get_one(Block, block_id)
    if rewritten is None:
        session.delete(block)
        return
    block.blob_id, block.classes = rewritten.blob.id, rewritten.classes
    block.members = pack(survivors)
    block.tainted = len(_survivors(session, block)) < len(survivors)


def _flag_emptied_classes(session: Session, job: Job, had: set[str]) -> None:
    left = session.exec(select(Block.classes).where(Block.dataset_id == job.dataset_id))
    dataset = session.get_one(Dataset, job.dataset_id).name
    job.notes = job.notes + [
        f'Class "{name}" of "{dataset}" has no record left. Its name stays in the schema.'
        for name in sorted(had.difference(*left))
    ]
