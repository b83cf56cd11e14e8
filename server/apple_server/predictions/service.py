"""Answering from a version, so that no answer uses data that a forget has been accepted for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import bindparam
from sqlmodel import Session, col, or_, select

from apple.api.predictions import Evaluation
from apple.models.checkpoint import Checkpoint
from apple.models.ensemble import Ensemble
from apple.stash import Stash
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.datasets.records import rows_holding
from apple_server.datasets.scores import stored_scores
from apple_server.errors import ConflictError, ForbiddenError, UnavailableError
from apple_server.fleet.names import offline_among
from apple_server.graph.stages import Outline, heads, is_withheld, outlines_of
from apple_server.models.scoring import evaluation_set
from apple_server.models.service import find_model
from apple_server.models.versions import (
    find_version,
    is_number,
    is_withdrawn,
    open_erasure,
    recipe_and_schema,
    require_ready,
    require_unrevoked,
    withheld,
)
from apple_server.storage.blobs import BlobGoneError
from apple_server.storage.database import among_given
from apple_server.storage.members import members_of
from apple_server.storage.store import Store
from apple_server.storage.tables import Alias, Dataset, Download, Job, Model, Stage, State, Version
from apple_server.students.closing import require_open
from apple_server.tasks.answering import score_rows
from apple_server.tasks.training import read_checkpoint

Result = TypeVar("Result")

_STATES = select(Stage.state).where(among_given(col(Stage.id), "stages"))
_AWAITED = (
    select(Job.id)
    .join_from(Model, Alias)
    .join(Version, col(Version.id) == Alias.version_id)
    .join(Job, col(Job.dataset_id) == Model.dataset_id)
    .where(Model.name == bindparam("model"), Alias.name == bindparam("alias"))
    .where(col(Version.revoked_at).is_not(None), Job.kind == "erase")
    .where(or_(Job.status == "queued", Job.status == "running"))
)


@dataclass(frozen=True)
class Served:
    model: Model
    version: Version
    shards: list[Outline]
    """The last clean stage of each shard that the caller is cleared for."""
    ensemble: Ensemble
    withheld: bool
    """Some of the others wait for a site's answer."""

    def about(self) -> dict[str, Any]:
        return {
            "model": self.model.name,
            "version": self.version.number,
            "labels": sorted({shard.label for shard in self.shards}),
            "degraded": self.version.revoked_at is not None or self.withheld,
        }

    def is_clean(self, session: Session) -> bool:
        own = {"stages": [shard.id for shard in self.shards]}
        return set(session.connection().scalars(_STATES, own)) <= {State.CLEAN}


@dataclass(frozen=True)
class View:
    """A version, for one caller."""

    store: Store
    caller: Caller
    model: str
    ref: str
    for_worker: bool = False
    """A worker may ask the GPU that trained the version. The service's own process opens none."""

    def answer(self, compute: Callable[[Ensemble], Result]) -> tuple[Served, Result]:
        while True:
            served = self._what_is_clean()
            result = compute(served.ensemble)
            with self.store.db.read() as session:
                if served.is_clean(session):  # else a forget came while that was computed
                    return served, result

    def download(self) -> tuple[Served, bytes]:
        while True:
            served = self.store.read_blobs(lambda session: self.serve(session, whole=True))
            content = served.ensemble.to_bytes()
            # In one transaction: a forget either finds this download, or has prevented it.
            with self.store.db.write() as session:
                if served.is_clean(session):
                    labels = served.about()["labels"]
                    record_download(session, self.caller, served.model, served.version, labels)
                    return served, content

    def scores(self) -> Evaluation:
        """On the evaluation set. Those of a partial view are computed now, and never kept."""
        return self.store.read_blobs(self._scores)

    def serve(self, session: Session, whole: bool) -> Served:
        """`whole` asks for the version as it was published, not for what is left clean of it."""
        store, model = self.store, find_model(session, self.model)
        version = find_version(session, model, self.ref)
        require_open(session, model, version)
        if whole:
            require_ready(session, model, version)
        elif is_number(self.ref) or is_withdrawn(session, version):
            require_unrevoked(session, model, version)
        if version.parts and not any(map(self.caller.sees, version.parts)):
            raise ForbiddenError(
                f'Token "{self.caller.name}" is cleared for no shard of '
                f"{model.name}:{version.number}. An admin can make one that is."
            )
        recipe, schema = recipe_and_schema(session, version)
        stages = [s for s in outlines_of(session, version.id) if self.caller.sees(s.label)]
        shards = heads(stages, recipe.shards == "each")
        if not shards and not whole:
            raise (withheld if is_withheld(stages) else _nothing_to_ask)(session, model, version)
        checkpoints = [_checkpoint(store, shard.blob_id) for shard in shards]
        on_gpu = self.for_worker and version.device == "cuda"
        ensemble = Ensemble(recipe, schema, checkpoints, "cuda" if on_gpu else "cpu")
        return Served(model, version, shards, ensemble, is_withheld(stages))

    def awaits_successor(self, session: Session) -> bool:
        """Whether an erasure is at work on the successor that its alias will move to."""
        names = {"model": self.model, "alias": self.ref}
        return session.connection().execute(_AWAITED, names).first() is not None

    def _what_is_clean(self) -> Served:
        """A forget may overtake it, so the caller must ask `is_clean` once it has computed."""
        serve = partial(self.serve, whole=False)
        with suppress(BlobGoneError), self.store.db.read() as session:
            return serve(session)
        return self.store.read_blobs(serve)

    def _scores(self, session: Session) -> Evaluation:
        served = self.serve(session, whole=True)
        dataset, scores = session.get_one(Dataset, served.model.dataset_id), None
        if self.caller.sees(*dataset.labels):
            scores = stored_scores(session, [served.version.id]).get(served.version.id)
        if not scores and served.shards:
            members = members_of(evaluation_set(session, self.caller, dataset.id))
            blocks = rows_holding(self.store, session, dataset.id, members)
            tables = (block.read(self.store.blobs, members)[0] for block in blocks)
            scores = score_rows(served.ensemble, tables)
        if not scores:
            raise ConflictError(
                f"There is nothing to score {served.model.name} on. `apple add {dataset.name} FILE "
                "--evaluation` gives its dataset an evaluation set."
            )
        return Evaluation(**served.about(), **dict(scores), notes=[])


def _checkpoint(store: Store, blob_id: str | None) -> Checkpoint:
    def load() -> Checkpoint:
        return read_checkpoint(store.blobs, store.sealed(blob_id))

    stash: Stash[Checkpoint] = store.holder.open_stash()
    return stash.fetch((blob_id, None), load, lambda kept: kept.size) if blob_id else load()


def record_download(
    session: Session,
    caller: Caller,
    model: Model,
    version: Version,
    labels: list[str],
    form: str = "safetensors",
) -> None:
    """A copy that no forget can reach, and that receipts must name."""
    session.add(Download(version_id=version.id, by=caller.name, labels=labels, form=form))
    names = {"model": model.name, "version": version.number}
    record(session, caller.name, "version.downloaded", **names, labels=labels, form=form)


def _nothing_to_ask(session: Session, model: Model, version: Version) -> Exception:
    if version.revoked_at and (job := open_erasure(session, model.dataset_id)):
        absent = ", ".join(offline_among(session, job.waits_for or []))
        return UnavailableError(
            f'A forget has left nothing clean in "{model.name}". Job {job.id} is training it '
            "again; ask again when that has ended."
            + (f" It waits for sites that are offline: {absent}." if absent else ""),
            job=job.id,
        )
    return ConflictError(
        f"{model.name}:{version.number} holds no records, so it cannot predict. "
        "Add records to its dataset and train it."
    )
