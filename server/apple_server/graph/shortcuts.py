"""An additive stage from the sums of a like one, in a time that grows with what differs.

The bytes are those of a full build, so the new stage owes nothing to the one that it came from.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import bindparam
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from apple.graph.plan import Stage
from apple_server.datasets.records import rows_holding
from apple_server.jobs.lease import Lease
from apple_server.storage import tables
from apple_server.storage.members import Members, less, overlap, union, unpack, within
from apple_server.storage.store import Store
from apple_server.storage.tables import Alias, ErasureJob, State, VersionStage
from apple_server.tasks.training import Amendment

_TAINTED_SUMS = select(tables.Stage.id).where(
    tables.Stage.dataset_id == bindparam("dataset"),
    col(tables.Stage.sums_id).is_not(None),
    tables.Stage.state == State.TAINTED,
)


@dataclass(frozen=True)
class _Base:
    sums_id: str
    added: Members
    removed: Members

    @property
    def distance(self) -> int:
        return len(self.added) + len(self.removed)


def amendment(lease: Lease, stage: Stage, members: Members, fingerprint: str) -> Amendment | None:
    """None where a full build would read fewer rows, or the rows to subtract have gone."""
    store = lease.store
    with store.db.read() as session:
        bases = _bases(session, lease.job.dataset_id, stage, members, fingerprint)
        for base in sorted(bases, key=lambda base: base.distance):
            if not 0 < base.distance < len(members):
                continue
            changed = union([base.added, base.removed])
            blocks = rows_holding(store, session, lease.job.dataset_id, changed)
            if sum(within(block.members, changed).sum() for block in blocks) == len(changed):
                sums = store.sealed(base.sums_id)
                return Amendment(stage, sums, blocks, base.added, base.removed)
    return None


def tainted_sums(session: Session, dataset_id: int) -> set[int]:
    """The stages that have them."""
    return set(session.exec(_TAINTED_SUMS, params={"dataset": dataset_id}))


def taint_if_overtaken(lease: Lease, session: Session, stage_id: int) -> None:
    """An erasure keeps a shortcut that a later forget has tainted, and goes on from there.

    Starting over would never end while forgets keep coming.
    """
    if not lease.is_overtaken(session):
        return
    stage = session.get_one(tables.Stage, stage_id)
    piece = session.get_one(tables.Slice, stage.slice_id)
    taken = session.exec(select(ErasureJob.members).where(ErasureJob.job_id == lease.job.id))
    if overlap(unpack(piece.members), union(map(unpack, taken))):
        stage.state = piece.state = State.TAINTED


def evict_sums(store: Store, session: Session, dataset_id: int) -> None:
    """Drops those of stages that no aliased version has. They are a cache, and a large one."""
    in_use = select(VersionStage.stage_id).join(
        Alias, col(Alias.version_id) == VersionStage.version_id
    )
    unused = _with_sums(dataset_id).where(col(tables.Stage.id).not_in(in_use))
    for stage in session.exec(unused).all():
        store.doom(session, [stage.sums_id])
        stage.sums_id = None


def _bases(
    session: Session, dataset_id: int, stage: Stage, members: Members, fingerprint: str
) -> Iterator[_Base]:
    """Tainted ones too: this job is the one that destroys them."""
    alike = _with_sums(dataset_id).where(
        tables.Stage.family == stage.family,
        tables.Stage.shard == stage.shard.index,
        tables.Stage.fingerprint == fingerprint,
    )
    for base in session.exec(alike).all():
        assert base.sums_id
        held = unpack(session.get_one(tables.Slice, base.slice_id).members)
        yield _Base(base.sums_id, less(members, held), less(held, members))


def _with_sums(dataset_id: int) -> SelectOfScalar[tables.Stage]:
    stage = tables.Stage
    return select(stage).where(stage.dataset_id == dataset_id, col(stage.sums_id).is_not(None))
