"""Queries for the models, the versions and the changes of aliases that a caller looks for."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, func
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from apple.api import catalog as api
from apple.api.base import Page
from apple_server.datasets.service import find_dataset
from apple_server.models.service import find_model
from apple_server.models.tables import AliasChange, CollectedVersion, ModelNote, Note, VersionNote
from apple_server.storage.database import among
from apple_server.storage.tables import Model, Version
from apple_server.web.paging import Window

_COLLECTED = col(Version.id).in_(select(CollectedVersion.version_id))
_HAS_STATUS = {
    "ready": col(Version.revoked_at).is_(None),
    "revoked": col(Version.revoked_at).is_not(None) & ~_COLLECTED,
    "collected": _COLLECTED,
}


def models(session: Session, search: api.ModelSearch) -> SelectOfScalar[Model]:
    return select(Model).outerjoin(ModelNote).where(*_conditions(session, search, ModelNote))


def version_ids(session: Session, search: api.VersionSearch) -> SelectOfScalar[int]:
    query = select(Version.id).join(Model).outerjoin(VersionNote)
    if search.model is not None:
        query = query.where(Version.model_id == find_model(session, search.model).id)
    if search.status:
        query = query.where(_HAS_STATUS[search.status])
    return query.where(*_conditions(session, search, VersionNote))


def history(
    session: Session, window: Window, model: Model, alias: str | None
) -> Page[api.AliasChange]:
    query = select(AliasChange).where(AliasChange.model_id == model.id)
    if alias is not None:
        query = query.where(AliasChange.alias == alias)
    return window.page(session, query, col(AliasChange.id), _describe_change, newest_first=True)


def _describe_change(_: Session, change: AliasChange) -> api.AliasChange:
    return api.AliasChange(**change.model_dump(include=set(api.AliasChange.model_fields)))


def _conditions(
    session: Session, search: api.ModelSearch, note: type[Note]
) -> Iterator[ColumnElement[bool]]:
    if search.dataset is not None:
        yield col(Model.dataset_id) == find_dataset(session, search.dataset).id
    names = session.exec(select(Model.id, Model.name)).all() if search.text else []
    for word in search.text.casefold().split():
        named = among(col(Model.id), (model for model, name in names if word in name.casefold()))
        yield named | (func.instr(note.folded, word) > 0)
    for name, value in search.tags.items():
        tags = func.json_each(note.tags).table_valued("key", "value")
        tagged = select(tags.c.key).where(tags.c.key == name)
        yield (tagged if value is None else tagged.where(tags.c.value == value)).exists()
