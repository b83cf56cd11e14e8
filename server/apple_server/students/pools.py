"""A pool is the one input that a stage takes from another dataset."""

from collections.abc import Collection, Sequence
from functools import partial

from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select

from apple_server.datasets.records import rows_holding
from apple_server.jobs.lease import Lease
from apple_server.storage.blobs import BlobGoneError, Sealed
from apple_server.storage.members import Members, less, members_of, unpack
from apple_server.storage.tables import Dataset, Record, Slice, Source, Stage
from apple_server.students.tables import PoolUse, Tuition
from apple_server.tasks.cutting import cut

_READERS = select(Dataset).where(
    col(Dataset.id).in_(select(PoolUse.dataset_id).where(PoolUse.pool_id == bindparam("pool")))
)
_USES = select(PoolUse).where(
    or_(PoolUse.pool_id == bindparam("dataset"), PoolUse.dataset_id == bindparam("dataset"))
)


def readers_of(session: Session, pool_id: int) -> Sequence[Dataset]:
    return session.exec(_READERS, params={"pool": pool_id}).all()


def shares_students(session: Session, dataset_id: int) -> bool:
    """Then one erasure may reach a version from two datasets."""
    return session.exec(_USES, params={"dataset": dataset_id}).first() is not None


def pool_sources(session: Session, pool_id: int) -> Sequence[Source]:
    """An evaluation set trains nothing, and a site's rows are not here."""
    own = Source.dataset_id == pool_id, ~col(Source.evaluation), ~col(Source.federated)
    return session.exec(select(Source).where(*own)).all()


def pool_records(session: Session, pool_id: int, labels: Collection[str]) -> dict[int, bytes]:
    """The number and the pseudonym of each."""
    sources = [source.id for source in pool_sources(session, pool_id) if source.label in labels]
    theirs = select(Record.number, Record.content).where(col(Record.source_id).in_(sources))
    return dict(session.exec(theirs).all())


def read_by(session: Session, tuition: Tuition) -> Members:
    """Less those that are known to have departed. The index knows of the others."""
    query = select(Slice).join(Stage).where(Stage.id == tuition.labels_id)
    piece = session.exec(query).first()
    return less(unpack(piece.members), unpack(piece.departed)) if piece else members_of(())


def copy_rows(lease: Lease, pool_id: int, members: Members) -> Sealed:
    """Its key is never stored, so it dies with the job.

    The pool's own jobs run meanwhile and replace blocks, so one is lost when it is missed twice.
    """
    store, missed = lease.store, None
    while True:
        try:
            with store.db.read() as session:
                blocks = rows_holding(store, session, pool_id, members)
            lease.confirm()  # no member has left, so the blocks hold them all
            task = partial(cut, store.blobs, lease.token, blocks, {0: members})
            (made,) = lease.run(lease.crew.cutters, [task])
            return made.blob
        except BlobGoneError as error:
            if str(error) == missed:
                raise
            missed = str(error)
