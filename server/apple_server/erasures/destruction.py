"""Destroying all that the accepted requests of a dataset have tainted."""

from functools import partial

from sqlmodel import Session, col, select

from apple_server.graph.taint import doom_tainted
from apple_server.jobs.lease import Lease
from apple_server.storage.members import Members, members_of, pack, unpack
from apple_server.storage.tables import Block, Dataset, Job, Record
from apple_server.tasks.arrow import Rows
from apple_server.tasks.cutting import Cut, cut


def destroy(lease: Lease) -> None:
    """Each step can be done again, so a crash between two of them loses nothing."""
    store, dataset_id = lease.store, lease.job.dataset_id
    with store.db.read() as session:
        tainted = select(Block).where(Block.dataset_id == dataset_id, col(Block.tainted))
        blocks = session.exec(tainted).all()
        survivors = {block.id: _survivors(session, block) for block in blocks}
    tasks = [
        partial(
            cut,
            store.blobs,
            lease.token,
            [Rows(store.sealed(block.blob_id), unpack(block.members))],
            {block.id: survivors[block.id]},
        )
        for block in blocks
        if len(survivors[block.id])
    ]
    rewritten = {made.name: made for made in lease.run(lease.crew.cutters, tasks)}

    with lease.commit() as (session, job):
        store.keep(session, [made.blob for made in rewritten.values()])
        store.doom(session, [block.blob_id for block in blocks])
        had = {name for block in blocks for name in block.classes}
        for block in blocks:
            _swap(session, block, rewritten.get(block.id), survivors[block.id])
        _flag_emptied_classes(session, job, had)
        doom_tainted(store, session, dataset_id)
        vacuum_due = session.get_one(Dataset, dataset_id).vacuum_due
    store.purge()
    if vacuum_due:
        store.db.vacuum()
        with lease.commit() as (session, _):
            session.get_one(Dataset, dataset_id).vacuum_due = False
    store.db.scrub()


def _survivors(session: Session, block: Block) -> Members:
    own = col(Record.number).between(block.first, block.last)
    query = select(Record.number).where(Record.dataset_id == block.dataset_id, own)
    return members_of(session.exec(query))


def _swap(session: Session, block: Block, rewritten: Cut | None, survivors: Members) -> None:
    session.add(block)
    if rewritten is None:
        session.delete(block)
        return
    block.blob_id, block.classes = rewritten.blob.id, rewritten.classes
    block.members, block.tainted = pack(survivors), False


def _flag_emptied_classes(session: Session, job: Job, had: set[str]) -> None:
    left = session.exec(select(Block.classes).where(Block.dataset_id == job.dataset_id))
    dataset = session.get_one(Dataset, job.dataset_id).name
    job.notes = job.notes + [
        f'Class "{name}" of "{dataset}" has no record left. Its name stays in the schema.'
        for name in sorted(had.difference(*left))
    ]
