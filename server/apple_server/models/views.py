"""A version as one caller sees it: the shards of the labels that they are cleared for.

These are the registry's most frequent reads. Their statements are built once, and give a row as one
JSON text: building a statement, or converting each column, takes longer than SQLite's answer.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import from_json
from sqlalchemy import ColumnElement, String, bindparam, cast, func, select, type_coerce
from sqlmodel import Session, col

from apple.api import models as api
from apple.models.ensemble import joint_digest
from apple.recipe import Recipe
from apple_server.caller import Caller
from apple_server.datasets.scores import KIND
from apple_server.models.service import find_model
from apple_server.models.tables import CollectedVersion, VersionNote
from apple_server.models.versions import find_version, is_number
from apple_server.storage.columns import JSON_TEXT, VEILED_TEXT
from apple_server.storage.database import Moment
from apple_server.storage.tables import Alias, Dataset, Model, Stage, State, Version, VersionStage


def _document(**fields: Any) -> ColumnElement[str]:
    return func.json_object(*(part for field in fields.items() for part in field), type_=JSON_TEXT)


_ALIASES = select(func.json_group_array(Alias.name)).where(col(Alias.version_id) == Version.id)
# The state is an expression, or SQLite might choose its index, which nearly every stage matches.
_SCORES = select(type_coerce(Stage.summary, VEILED_TEXT)).where(
    col(Stage.version_id) == Version.id,
    col(Stage.kind) == KIND,
    col(Stage.state).concat("") == State.CLEAN,
)
_SUMMARY = _document(
    model=Model.name,
    version=Version.number,
    dataset=Dataset.name,
    description=func.coalesce(VersionNote.description, ""),
    tags=func.json(func.coalesce(cast(VersionNote.tags, String), "{}")),
    device=Version.device,
    aliases=func.json(_ALIASES.correlate(Version).scalar_subquery()),
    alert=Version.alert,
    predecessor=Version.predecessor,
    successor=Version.successor,
    created_at=Moment(Version.created_at),
    revoked_at=Moment(Version.revoked_at),
    collected=CollectedVersion.version_id,
    dataset_labels=func.json(Dataset.labels),
)
# PostgreSQL cannot read these, so they come beside the document.
_VEILED = type_coerce(Version.parts, VEILED_TEXT), _SCORES.limit(1).scalar_subquery()
_VERSIONS = (
    select(col(Version.id), _SUMMARY, cast(Version.recipe, JSON_TEXT), *_VEILED)
    .join_from(Version, Model)
    .join(Dataset)
    .outerjoin(VersionNote)
    .outerjoin(CollectedVersion)
)
_BY_IDS = _VERSIONS.where(col(Version.id).in_(bindparam("ids"))).order_by(col(Version.id).desc())
_OF_MODEL = _VERSIONS.where(col(Model.name) == bindparam("model"))
_BY_NUMBER = _OF_MODEL.where(col(Version.number) == bindparam("ref"))
_BY_ALIAS = _OF_MODEL.join(Alias, col(Alias.version_id) == Version.id).where(
    col(Alias.model_id) == Model.id, col(Alias.name) == bindparam("ref")
)
_STAGES = (
    select(
        *(getattr(Stage, name) for name in api.Stage.model_fields if name in Stage.model_fields),
        col(Stage.position).label("slice"),
        col(Stage.seen).label("records"),
    )
    .join(VersionStage)
    .where(col(VersionStage.version_id) == bindparam("version"))
    .order_by(col(Stage.label), col(Stage.shard), col(Stage.position))
)

_recipe = lru_cache(256)(Recipe.model_validate_json)
"""By its text, which most of a model's versions share."""


class TooLargeError(Exception):
    """The version has more stages than the caller has time for."""


def describe_versions(caller: Caller, session: Session, ids: Sequence[int]) -> list[api.Version]:
    """Newest first."""
    session.flush()
    rows = session.connection().execute(_BY_IDS, {"ids": ids}).all()
    return [api.Version.model_validate(_seen(caller, *texts)) for _, *texts in rows]


def describe_version(caller: Caller, session: Session, version: Version) -> api.Version:
    return describe_versions(caller, session, [version.id])[0]


def detail_version(
    caller: Caller, session: Session, model: str, ref: str, most_stages: int | None = None
) -> api.VersionDetail:
    connection, query = session.connection(), _BY_NUMBER if is_number(ref) else _BY_ALIAS
    row = connection.execute(query, {"model": model, "ref": ref}).first()
    if row is None:  # the slow way, which says what is missing
        found = find_version(session, find_model(session, model), ref)
        row = connection.execute(_BY_IDS, {"ids": [found.id]}).one()
    version_id, *texts = row
    summary = _seen(caller, *texts)
    if most_stages is not None and summary["stages_total"] > most_stages:
        raise TooLargeError

    rows = connection.execute(_STAGES, {"version": version_id})
    names = list(rows.keys())
    summary["stages"] = [
        stage if stage["state"] == State.CLEAN else stage | {"digest": None, "loss": None}
        for stage in (dict(zip(names, values, strict=True)) for values in rows.all())
        if caller.sees(stage["label"])
    ]
    return api.VersionDetail.model_validate(summary)


def _seen(
    caller: Caller, text: str, recipe: str, shares: str, scores: str | None
) -> dict[str, Any]:
    stored: dict[str, Any] = from_json(text)
    stored["scores"] = scores and from_json(scores)
    parts = {label: p for label, p in sorted(from_json(shares).items()) if caller.sees(label)}
    collected, ended = stored.pop("collected"), stored["revoked_at"]
    # The stored figures come from every shard, and from the whole evaluation set.
    if not caller.sees(*stored.pop("dataset_labels")) or ended:
        stored["scores"] = stored["alert"] = None
    return stored | {
        "status": "collected" if collected else "revoked" if ended else "ready",
        "recipe": _recipe(recipe),
        "labels": list(parts),
        "records": sum(part["records"] for part in parts.values()),
        "stages_total": sum(part["stages"] for part in parts.values()),
        "digest": None if ended else joint_digest([part["digest"] for part in parts.values()]),
        "aliases": sorted(stored["aliases"]),
        "revoked_at": None if collected else ended,
        "collected_at": ended if collected else None,
    }
