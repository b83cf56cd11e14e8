"""The walk downstream from records. It knows slices and edges, and no kind of model."""

from dataclasses import dataclass

from sqlmodel import Session, col, or_, select, update

from apple_server.storage.database import among
from apple_server.storage.members import Members, overlap, unpack
from apple_server.storage.store import Store
from apple_server.storage.tables import (
    Alias,
    Slice,
    Stage,
    StageParent,
    State,
    Version,
    VersionStage,
)


@dataclass(frozen=True)
class Downstream:
    """All that depends on some records, and is still in use."""

    slices: list[int]
    stages: list[int]
    versions: list[Version]
    """The ready ones, and revoked ones that an alias holds until they have a successor."""


def downstream(session: Session, dataset_id: int, records: Members) -> Downstream:
    aliased = select(Alias.version_id)
    awaiting = select(Version.id).where(
        col(Version.id).in_(aliased), col(Version.revoked_at).is_not(None)
    )
    theirs = (
        select(Stage.slice_id).join(VersionStage).where(col(VersionStage.version_id).in_(awaiting))
    )
    roots = select(Slice.id, Slice.members).where(
        Slice.dataset_id == dataset_id, or_(Slice.state == State.CLEAN, col(Slice.id).in_(theirs))
    )
    slices = [root for root, members in session.exec(roots) if overlap(unpack(members), records)]

    walk = select(Stage.id).where(among(col(Stage.slice_id), slices)).cte(recursive=True)
    walk = walk.union(select(StageParent.stage_id).join(walk, walk.c.id == StageParent.parent_id))
    reached = session.exec(select(Stage.id, Stage.state).join(walk, walk.c.id == Stage.id)).all()

    holders = select(VersionStage.version_id).where(
        among(col(VersionStage.stage_id), [stage for stage, _ in reached])
    )
    versions = select(Version).where(
        col(Version.id).in_(holders),
        or_(col(Version.revoked_at).is_(None), col(Version.id).in_(aliased)),
    )
    return Downstream(
        slices=slices,
        stages=[stage for stage, state in reached if state == State.CLEAN],
        versions=list(session.exec(versions.order_by(col(Version.id)))),
    )


def taint(session: Session, found: Downstream) -> None:
    """From this commit on, nothing reads them but the job that destroys them."""
    for table, ids in ((Slice, found.slices), (Stage, found.stages)):
        clean = update(table).where(among(col(table.id), ids), col(table.state) == State.CLEAN)
        session.exec(clean.values(state=State.TAINTED).execution_options(synchronize_session=False))


def doom_tainted(store: Store, session: Session, dataset_id: int) -> None:
    """Empties their rows, and leaves their blobs to the next purge."""
    derived = {Slice: (), Stage: ("digest", "started_from", "loss")}
    for table in (Slice, Stage):
        tainted = col(table.dataset_id) == dataset_id, col(table.state) == State.TAINTED
        store.doom(session, session.exec(select(table.blob_id).where(*tainted)))
        emptied = dict.fromkeys(("key", "blob_id", *derived[table]))
        session.exec(update(table).where(*tainted).values(state=State.DESTROYED, **emptied))
