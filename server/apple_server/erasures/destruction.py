"""Destroying all that the accepted requests of a dataset have tainted."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

from sqlmodel import col, select, update

from apple_server.erasures.blocks import Rewriting
from apple_server.graph.shortcuts import tainted_sums
from apple_server.graph.taint import doom_tainted
from apple_server.jobs.lease import Lease
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset, Stage, State, now

HEAD_START_SECONDS = 0.1
"""How long destruction gives way to a quick successor, and to the predictions that wait for it."""


class Destruction:
    """Of what is tainted when it is made. Until `carry_out`, all of that can still be read.

    A later forget makes the job start over. Its rows and the sums that hold them are left until
    then, so that it too can subtract.
    """

    def __init__(self, lease: Lease, aside: Executor) -> None:
        self._store, self._dataset_id = lease.store, lease.job.dataset_id
        self._rewrite = partial(Rewriting, lease, aside=aside)
        with lease.store.db.read() as session:
            self._due = tainted_sums(session, self._dataset_id)
            # With nothing to subtract from, it can wait until the successors are on their way.
            self._rewriting = self._rewrite(session) if self._due else None

    def carry_out(self) -> None:
        """Each step can be done again, so a crash between two of them loses nothing."""
        store = self._store
        with store.db.read() as session:
            rewriting = self._rewriting or self._rewrite(session)
        # These first: it takes no room on a full disk, and nothing that could be damaged is read.
        with store.db.write() as session:
            later = tainted_sums(session, self._dataset_id) - self._due
            doom_tainted(store, session, self._dataset_id, spared=later)
        try:
            if not rewriting.is_written:  # else the next purge is a moment away
                store.purge()
            rewriting.swap()
        finally:
            store.purge()
            vacuum_if_due(store)
            store.db.scrub()
            store.holder.recall()


def vacuum_if_due(store: Store) -> None:
    if not _due(store):
        return
    with store.db.rewriting():
        if not (datasets := _due(store)):  # every process looks, and another came first
            return
        store.db.vacuum()
        with store.db.write() as session:
            for dataset, erasures in datasets:
                unchanged = col(Dataset.id) == dataset, col(Dataset.erasures) == erasures
                session.exec(update(Dataset).where(*unchanged).values(vacuum_by=None))
    store.db.scrub()


def _due(store: Store) -> Sequence[tuple[int, int]]:
    # What is tainted has keys that are yet to be emptied, and a rewrite now would keep those.
    tainted = select(Stage.id).where(Stage.state == State.TAINTED, Stage.dataset_id == Dataset.id)
    due = (col(Dataset.vacuum_by) <= now()) & ~tainted.exists()
    with store.db.read() as session:
        return session.exec(select(Dataset.id, Dataset.erasures).where(due)).all()
