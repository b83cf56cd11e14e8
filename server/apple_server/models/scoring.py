"""Scoring shards on the evaluation set, and keeping the figures."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sqlmodel import Session, col, select

from apple.api.predictions import Scores
from apple.data.schema import Schema
from apple.graph.plan import slice_key
from apple.models.architecture import profile
from apple.recipe import Recipe
from apple_server.caller import OWNER, Caller
from apple_server.datasets.records import rows_holding
from apple_server.datasets.scores import KIND, has_evaluation_set, stored_scores
from apple_server.graph.derived import derived_key, record_derived
from apple_server.graph.features import cache_features
from apple_server.graph.stages import Stored, heads, is_withheld, stages_of
from apple_server.jobs.lease import Lease
from apple_server.models.versions import recipe_and_schema
from apple_server.storage.members import members_of, pack
from apple_server.storage.tables import (
    Dataset,
    Job,
    Model,
    Record,
    Slice,
    Source,
    State,
    Version,
)
from apple_server.tasks.answering import evaluate_stored


@dataclass(frozen=True)
class Measured:
    scores: Scores
    shards: Sequence[Stored]
    records: dict[int, bytes]
    evaluations: int
    """How often the set had grown by then."""
    seconds: float


def evaluation_set(session: Session, caller: Caller, dataset_id: int) -> dict[int, bytes]:
    """The number and the pseudonym of each record."""
    own = Source.dataset_id == dataset_id, col(Source.evaluation), caller.cleared(col(Source.label))
    theirs = col(Record.source_id).in_(select(Source.id).where(*own))
    return dict(session.exec(select(Record.number, Record.content).where(theirs)).all())


def measure(
    lease: Lease, recipe: Recipe, schema: Schema, stages: Sequence[Stored]
) -> Measured | None:
    """None where there is no evaluation set, or no shard to ask."""
    store, dataset_id = lease.store, lease.job.dataset_id
    shards = heads(stages, recipe.shards == "each")
    if is_withheld(stages):  # it is scored when they are released
        return None
    with store.db.read() as session:
        if not (shards and has_evaluation_set(session, dataset_id)):
            return None
        if not (records := evaluation_set(session, OWNER, dataset_id)):
            return None
        evaluations = session.get_one(Dataset, dataset_id).evaluations
        blocks = rows_holding(store, session, dataset_id, members := members_of(records))
    sealed = [store.sealed(shard.blob_id) for shard in shards]
    on_gpu = profile(recipe.arch).votes and all(shard.device == "cuda" for shard in shards)
    device = lease.crew.nearest("cuda" if on_gpu else "cpu")
    task = partial(evaluate_stored, store.blobs, recipe, schema, sealed, blocks, members, device)
    started = time.perf_counter()
    (scores,) = lease.run(lease.crew.trainers[device], [task])
    seconds = time.perf_counter() - started
    return Measured(scores, shards, records, evaluations, seconds) if scores else None


def keep(session: Session, job: Job, version: Version, measured: Measured | None) -> Scores | None:
    """Drops figures from a set that has grown since: its growth has queued another scoring."""
    if not measured or measured.evaluations != session.get_one(Dataset, job.dataset_id).evaluations:
        return None
    piece = evaluation_slice(session, job.dataset_id, measured.records)
    columns = {
        "slice_id": piece.id,
        "summary": measured.scores.model_dump(),
        "seconds": measured.seconds,
    }
    own_key = derived_key(KIND, measured.shards, piece.key)
    record_derived(session, job, version, KIND, own_key, measured.shards, **columns)
    return measured.scores


def evaluation_slice(session: Session, dataset_id: int, records: dict[int, bytes]) -> Slice:
    """The root from which a forget reaches all that was measured on these records."""
    key, members = slice_key(records.values()), members_of(records)
    piece = session.exec(select(Slice).where(Slice.key == key, Slice.state == State.CLEAN)).first()
    piece = piece or Slice(
        dataset_id=dataset_id,
        key=key,
        records=len(members),
        members=pack(members),
        blob_id=None,
    )
    session.add(piece)
    session.flush()
    return piece


def unscored(session: Session, dataset_id: int) -> list[Version]:
    """The ready versions with no figures for the set as it is now, newest first."""
    ready = (
        select(Version)
        .join(Model)
        .where(Model.dataset_id == dataset_id, col(Version.revoked_at).is_(None))
    )
    versions = session.exec(ready.order_by(col(Version.id).desc())).all()
    scored = stored_scores(session, [version.id for version in versions])
    return [version for version in versions if version.id not in scored and version.parts]


def score(lease: Lease) -> None:
    """The job that follows a change of the evaluation set."""
    with lease.commit() as (session, job):
        versions = unscored(session, job.dataset_id)
        job.stages_to_do = job.stages_done + len(versions)
    for version in versions:
        with lease.store.db.read() as session:
            (recipe, schema), stages = (
                recipe_and_schema(session, version),
                stages_of(session, version.id),
            )
        # Or every later forget would run the backbone over the new records.
        cache_features(lease, recipe, schema, {}, lease.crew.nearest(version.device))
        measured = measure(lease, recipe, schema, stages)
        with lease.commit() as (session, job):
            keep(session, job, version, measured)
            job.stages_done += 1
    with lease.finish():
        pass
