"""Garbage collection: old versions on request, and the stages and slices that nothing uses.

Rows, edges and the members of slices all stay. So a collected version can still be traced from a
record to its downloads, and built again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlmodel import Session, col, or_, select, update

from apple.api.catalog import Collect, Collected
from apple_server.audit.log import record
from apple_server.graph.taint import doom_tainted
from apple_server.models.service import find_model
from apple_server.models.tables import CollectedVersion
from apple_server.models.versions import open_erasure
from apple_server.storage.database import among
from apple_server.storage.store import Store
from apple_server.storage.tables import (
    UNTAINTED,
    Alias,
    Dataset,
    Job,
    Model,
    Slice,
    Stage,
    StageParent,
    State,
    Version,
    VersionStage,
    now,
)


@dataclass(frozen=True)
class Unused:
    """Ids, each with its blob's."""

    stages: dict[int, str | None]
    slices: dict[int, str | None]


def collect(store: Store, actor: str, order: Collect) -> Collected:
    report = Collected(dry_run=order.dry_run)
    with store.db.read() as session:
        query = select(Dataset).order_by(col(Dataset.name))
        if order.model is not None:
            query = query.where(Dataset.id == find_model(session, order.model).dataset_id)
        datasets = session.exec(query).all()
    sizes = store.blobs.sizes()
    for dataset in datasets:
        if order.dry_run:
            old, unused = _foresee(store, dataset, order)
        else:
            old, unused = _withdraw(store, actor, dataset, order), _destroy(store, actor, dataset)
        report.versions += old
        if unused is None:
            report.busy.append(dataset.name)
            continue
        report.stages += len(unused.stages)
        report.slices += len(unused.slices)
        blobs = [*unused.stages.values(), *unused.slices.values()]
        report.bytes += sum(sizes.get(blob, 0) for blob in blobs if blob)
    return report


def _foresee(store: Store, dataset: Dataset, order: Collect) -> tuple[list[str], Unused | None]:
    with store.db.read() as session:
        if _is_busy(session, dataset):
            return [], None
        old = _old_versions(session, dataset, order)
        return _names(old), _unused(session, dataset, [version.id for _, version in old])


def _withdraw(store: Store, actor: str, dataset: Dataset, order: Collect) -> list[str]:
    with store.db.write() as session:
        old = [] if _is_busy(session, dataset) else _old_versions(session, dataset, order)
        for model, version in old:
            # No later forget will come by, so what was computed from its records goes now.
            version.revoked_at, version.alert = now(), None
            version.parts = {label: p | {"digest": None} for label, p in version.parts.items()}
            session.add(CollectedVersion(version_id=version.id))
            names = {"model": model.name, "dataset": dataset.name, "version": version.number}
            record(session, actor, "version.collected", **names)
    if old:
        store.db.scrub()  # returns once each reader that saw them ready has ended
    return _names(old)


def _destroy(store: Store, actor: str, dataset: Dataset) -> Unused | None:
    with store.db.write() as session:
        if _is_busy(session, dataset):
            return None
        unused = _unused(session, dataset)
        if not (unused.stages or unused.slices):
            return unused
        for table, ids in ((Stage, unused.stages), (Slice, unused.slices)):
            session.exec(update(table).where(among(col(table.id), ids)).values(state=State.TAINTED))
        doom_tainted(store, session, dataset.id)
        counts = {"stages": len(unused.stages), "slices": len(unused.slices)}
        record(session, actor, "garbage.collected", dataset=dataset.name, **counts)
    store.purge()
    store.holder.recall()
    return unused


def _is_busy(session: Session, dataset: Dataset) -> bool:
    """A job builds on stages that no version has yet. One that starts later sees what is left."""
    unfinished = col(Job.status).in_(("queued", "running"))
    jobs = select(Job.id).where(Job.dataset_id == dataset.id, unfinished)
    return bool(session.exec(jobs).first() or open_erasure(session, dataset.id))


def _old_versions(
    session: Session, dataset: Dataset, order: Collect
) -> list[tuple[Model, Version]]:
    if order.keep_last is None and order.older_than_days is None:
        return []
    until = now() - timedelta(days=order.older_than_days or 0)
    aliased = set(session.exec(select(Alias.version_id)))
    models = select(Model).where(Model.dataset_id == dataset.id).order_by(col(Model.name))
    if order.model is not None:
        models = models.where(Model.name == order.model)
    old = []
    for model in session.exec(models).all():
        ready = select(Version).where(
            Version.model_id == model.id, col(Version.revoked_at).is_(None)
        )
        earlier = session.exec(ready.order_by(col(Version.number).desc()).offset(order.keep_last))
        old += [(model, v) for v in earlier if v.id not in aliased and v.created_at <= until][::-1]
    return old


def _unused(session: Session, dataset: Dataset, without: Sequence[int] = ()) -> Unused:
    """`without` are versions to count as collected."""
    ready = select(Version.id).where(
        col(Version.revoked_at).is_(None), ~among(col(Version.id), without)
    )
    own = select(VersionStage.stage_id).where(col(VersionStage.version_id).in_(ready))
    held: Any = select(Stage.id).where(
        Stage.dataset_id == dataset.id,
        col(Stage.state).in_(UNTAINTED),
        or_(col(Stage.id).in_(own), col(Stage.version_id).in_(ready)),
    )
    # And all upstream: a forget finds a stage by walking down from slices that still stand.
    walk = held.cte(recursive=True)
    walk = walk.union(select(StageParent.parent_id).where(StageParent.stage_id == walk.c.id))
    used = set(session.exec(select(walk.c.id)))

    standing = select(Stage.id, Stage.blob_id, Stage.slice_id)
    stages = session.exec(
        standing.where(Stage.dataset_id == dataset.id, Stage.state != State.DESTROYED)
    ).all()
    read = {piece for stage, _, piece in stages if stage in used}
    # A forget from a pool finds the students of other datasets through its slices.
    foreign = Stage.dataset_id != dataset.id, Stage.state != State.DESTROYED
    pooled = select(Stage.slice_id).join(Slice).where(Slice.dataset_id == dataset.id, *foreign)
    read.update(session.exec(pooled))
    slices = select(Slice.id, Slice.blob_id)
    slices = slices.where(Slice.dataset_id == dataset.id, Slice.state != State.DESTROYED)
    return Unused(
        stages={stage: blob for stage, blob, _ in stages if stage not in used},
        slices={piece: blob for piece, blob in session.exec(slices) if piece not in read},
    )


def _names(versions: Sequence[tuple[Model, Version]]) -> list[str]:
    return [f"{model.name}:{version.number}" for model, version in versions]
