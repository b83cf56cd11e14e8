"""Closed models: teachers that answer their students and nobody else."""

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple.api.students import Closure
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.errors import ForbiddenError
from apple_server.storage.tables import Dataset, Model, Version, VersionStage
from apple_server.students.tables import ClosedModel

_CLOSED = select(Model).join(ClosedModel).where(Model.dataset_id == bindparam("dataset"))


def is_closed(session: Session, model: Model) -> bool:
    return session.get(ClosedModel, model.id) is not None


def require_open(session: Session, model: Model, version: Version) -> None:
    """Models with one recipe share their stages, so a copy of a closed one is closed too."""
    for one in session.exec(_CLOSED, params={"dataset": model.dataset_id}).all():
        if one.id == model.id or _shares_stages(session, version, one):
            whose = "" if one.id == model.id else f'"{model.name}" shares its stages with it. '
            raise ForbiddenError(
                f'Model "{one.name}" is closed to downloads and predictions. {whose}Use one of its '
                f"students, or have an admin run `apple open {one.name}`."
            )


def _shares_stages(session: Session, version: Version, model: Model) -> bool:
    own = select(VersionStage.stage_id).where(VersionStage.version_id == version.id)
    theirs = select(VersionStage).join(Version).where(Version.model_id == model.id)
    shared = theirs.where(col(VersionStage.stage_id).in_(own.correlate(None)))
    return session.exec(shared.limit(1)).first() is not None


def set_closed(session: Session, model: Model, closed: bool) -> None:
    row = session.get(ClosedModel, model.id)
    if closed and not row:
        session.add(ClosedModel(model_id=model.id))
    elif row and not closed:
        session.delete(row)


def change(session: Session, caller: Caller, model: Model, closed: bool) -> Closure:
    caller.require_whole(session.get_one(Dataset, model.dataset_id))
    set_closed(session, model, closed)
    record(session, caller.name, "model.closed" if closed else "model.opened", model=model.name)
    return Closure(model=model.name, closed=closed)
