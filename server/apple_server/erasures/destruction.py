"""Destroying all that the accepted requests of a dataset have tainted."""

from sqlmodel import col, select, update

from apple_server.erasures.blocks import Rewriting
from apple_server.graph.shortcuts import awaits_shortcut
from apple_server.graph.taint import doom_tainted
from apple_server.jobs.lease import Lease
from apple_server.storage.store import Store
from apple_server.storage.tables import Dataset, now


def destroy(lease: Lease, rewriting: Rewriting) -> None:
    """Each step can be done again, so a crash between two of them loses nothing."""
    store = lease.store
    # These first: it takes no room on a full disk, and nothing that could be damaged is read.
    with store.db.write() as session:
        if awaits_shortcut(lease, session):
            return
        doom_tainted(store, session, lease.job.dataset_id)
    store.purge()
    try:
        rewriting.swap()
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
