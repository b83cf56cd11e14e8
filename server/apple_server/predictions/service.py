"""Answering from a version, so that no answer uses data that a forget has been accepted for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlmodel import Session, col, func, select

from apple.models.ensemble import Ensemble
from apple_server.errors import ConflictError, UnavailableError
from apple_server.graph.stages import heads, stages_of
from apple_server.models.service import find_model
from apple_server.models.versions import (
    find_version,
    is_number,
    open_erasure,
    recipe_and_schema,
    require_ready,
)
from apple_server.storage.database import among
from apple_server.storage.store import Store
from apple_server.storage.tables import Stage, State
from apple_server.tasks.training import read_checkpoint

Result = TypeVar("Result")


@dataclass(frozen=True)
class Served:
    model: str
    version: int
    degraded: bool
    stages: list[int]
    ensemble: Ensemble

    def about(self) -> dict[str, Any]:
        return {"model": self.model, "version": self.version, "degraded": self.degraded}


def answer(
    store: Store, model: str, ref: str, compute: Callable[[Ensemble], Result], whole: bool = False
) -> tuple[Served, Result]:
    """`whole` asks for the version as it was published, and not for what is left clean of it."""
    while True:
        served = store.read_blobs(lambda session: _serve(store, session, model, ref, whole))
        result = compute(served.ensemble)
        # A forget may have been accepted while that was computed.
        with store.db.read() as session:
            spoilt = among(col(Stage.id), served.stages), col(Stage.state) != State.CLEAN
            if not session.exec(select(func.count()).where(*spoilt)).one():
                return served, result


def _serve(store: Store, session: Session, name: str, ref: str, whole: bool) -> Served:
    model = find_model(session, name)
    version = find_version(session, model, ref)
    if whole or is_number(ref):
        require_ready(session, model, version)
    recipe, schema = recipe_and_schema(session, version)
    last = heads(stages_of(session, version.id), recipe.shards == "each")
    if not last and not whole:
        if version.revoked_at and (job := open_erasure(session, model.dataset_id)):
            raise UnavailableError(
                f'A forget has left nothing clean in "{name}". Job {job.id} is training it again; '
                "ask again when that has ended.",
                job=job.id,
            )
        raise ConflictError(
            f"{name}:{version.number} holds no records, so it cannot predict. "
            "Add records to its dataset and train it."
        )
    shards = [read_checkpoint(store.blobs, store.sealed(stage.blob_id)) for stage in last]
    return Served(
        model=name,
        version=version.number,
        degraded=version.revoked_at is not None,
        stages=[stage.id for stage in last],
        ensemble=Ensemble(recipe, schema, shards),
    )
