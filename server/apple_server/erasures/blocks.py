"""Rewriting the blocks that hold forgotten rows."""

import json
import math
from collections import ChainMap
from concurrent.futures import Executor
from functools import partial

from sqlmodel import Session, and_, col, func, select

from apple_server.errors import StoreError
from apple_server.jobs.lease import Lease
from apple_server.storage.members import Members, members_of, pack, unpack
from apple_server.storage.tables import Block, Dataset, Job, Record
from apple_server.tasks.arrow import Rows
from apple_server.tasks.cutting import Cut, rewrite

TASK_ROWS = 16_384
"""A small forget then takes one worker, and leaves the other cores to its retraining."""


class Rewriting:
    """The new blocks are written at once, aside. Until `swap` the old ones can still be read."""

    def __init__(self, lease: Lease, session: Session, aside: Executor) -> None:
        # Taking rows out can bring nothing back, so a forget that comes later need not stop it.
        self._lease = lease.heedless
        self._blocks = _tainted(session, lease.job.dataset_id)
        self._outcomes = aside.submit(self._write)

    @property
    def is_written(self) -> bool:
        return self._outcomes.done()

    def swap(self) -> None:
        store, outcomes = self._lease.store, self._outcomes.result()
        faults = {key: str(made) for key, made in outcomes.items() if isinstance(made, StoreError)}
        rewritten = {key: made for key, made in outcomes.items() if isinstance(made, Cut)}
        with self._lease.commit() as (session, job):
            now = _tainted(session, job.dataset_id)
            done = [now[key] for key in self._blocks.keys() - faults.keys()]
            store.keep(session, [made.blob for made in rewritten.values()])
            store.doom(session, [block.blob_id for block, _ in done])
            had = {name for block, _ in done for name in block.classes}
            for block, survivors in done:
                if not (made := rewritten.get(block.id)):
                    session.delete(block)
                    continue
                _, written = self._blocks[block.id]
                block.blob_id, block.classes = made.blob.id, made.classes
                block.members, block.tainted = pack(written), len(survivors) < len(written)
            _flag_emptied_classes(session, job, had)
        if faults:
            raise StoreError(
                f"{' '.join(faults.values())} The other records in it cannot be saved from there. "
                "Put it back from a copy of the blobs folder, or retire the sources that it holds."
            )

    def _write(self) -> dict[int, Cut | StoreError]:
        lease, store = self._lease, self._lease.store
        blocks = [
            (key, Rows(store.sealed(block.blob_id), unpack(block.members)), kept)
            for key, (block, kept) in self._blocks.items()
            if len(kept)
        ]
        count = min(len(blocks), math.ceil(sum(len(kept) for *_, kept in blocks) / TASK_ROWS))
        tasks = [partial(rewrite, store.blobs, lease.token, blocks[n::count]) for n in range(count)]
        return dict(ChainMap(*lease.run(lease.crew.cutters, tasks)))


def _tainted(session: Session, dataset_id: int) -> dict[int, tuple[Block, Members]]:
    """Each with those of its records that remain."""
    own = and_(
        col(Record.dataset_id) == dataset_id, col(Record.number).between(Block.first, Block.last)
    )
    survivors = select(func.json_group_array(Record.number)).where(own).scalar_subquery()
    query = select(Block, survivors).where(Block.dataset_id == dataset_id, col(Block.tainted))
    return {block.id: (block, members_of(json.loads(kept))) for block, kept in session.exec(query)}


def _flag_emptied_classes(session: Session, job: Job, had: set[str]) -> None:
    for classes in session.exec(select(Block.classes).where(Block.dataset_id == job.dataset_id)):
        if not (had := had.difference(classes)):
            return
    dataset = session.get_one(Dataset, job.dataset_id).name
    job.notes = job.notes + [
        f'Class "{name}" of "{dataset}" has no record left. Its name stays in the schema.'
        for name in sorted(had)
    ]
