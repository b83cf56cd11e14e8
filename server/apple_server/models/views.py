"""A version as one caller sees it: the shards of the labels that they are cleared for.

These are the registry's most frequent reads. Their statements are built once, and give plain rows:
building one, or an object for each row, takes longer than SQLite needs to answer.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import JSON, Executable, Row, bindparam, func, select
from sqlmodel import Session, col

from apple.api import models as api
from apple.models.ensemble import joint_digest
from apple_server.catalog.tables import CollectedVersion, VersionNote
from apple_server.scoring.stored import KIND
from apple_server.storage.tables import Alias, Dataset, Model, Stage, State, Version, VersionStage
from apple_server.tokens.caller import Caller

_Row = Row[*tuple[Any, ...]]

_ALIASES = select(func.json_group_array(Alias.name, type_=JSON)).where(
    col(Alias.version_id) == Version.id
)
# The state is an expression, or SQLite might choose its index, which nearly every stage matches.
_SCORES = select(col(Stage.summary)).where(
    col(Stage.version_id) == Version.id,
    col(Stage.kind) == KIND,
    col(Stage.state).concat("") == State.CLEAN,
)
_VERSIONS: Executable = (
    select(
        Version,
        col(Model.name).label("model"),
        col(Dataset.name).label("dataset"),
        col(Dataset.labels),
        col(VersionNote.description),
        col(VersionNote.tags),
        col(CollectedVersion.version_id).label("collected"),
        _ALIASES.scalar_subquery().label("aliases"),
        _SCORES.scalar_subquery().label("scores"),
    )
    .join_from(Version, Model)
    .join(Dataset)
    .outerjoin(VersionNote)
    .outerjoin(CollectedVersion)
    .where(col(Version.id).in_(bindparam("ids")))
    .order_by(col(Version.id).desc())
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


def describe_versions(caller: Caller, session: Session, ids: Sequence[int]) -> list[api.Version]:
    """Newest first."""
    return [api.Version.model_validate(_summary(caller, row)) for row in _rows(session, ids)]


def describe_version(caller: Caller, session: Session, version: Version) -> api.Version:
    return describe_versions(caller, session, [version.id])[0]


def detail_version(caller: Caller, session: Session, version: Version) -> api.VersionDetail:
    (row,) = _rows(session, [version.id])
    found = session.connection().execute(_STAGES, {"version": version.id})
    names = list(found.keys())
    stages = [
        stage if stage["state"] == State.CLEAN else stage | {"digest": None, "loss": None}
        for stage in (dict(zip(names, values, strict=True)) for values in found.all())
        if caller.sees(stage["label"])
    ]
    return api.VersionDetail.model_validate(_summary(caller, row) | {"stages": stages})


def _rows(session: Session, ids: Sequence[int]) -> Sequence[_Row]:
    session.flush()
    return session.connection().execute(_VERSIONS, {"ids": ids}).all()


def _summary(caller: Caller, row: _Row) -> dict[str, Any]:
    parts = {label: part for label, part in sorted(row.parts.items()) if caller.sees(label)}
    status = "collected" if row.collected else "revoked" if row.revoked_at else "ready"
    # The stored figures come from every shard, and from the whole evaluation set.
    scored = status == "ready" and caller.sees(*row.labels)
    return {
        "model": row.model,
        "version": row.number,
        "status": status,
        "dataset": row.dataset,
        "description": row.description or "",
        "tags": row.tags or {},
        "recipe": row.recipe,
        "device": row.device,
        "labels": list(parts),
        "records": sum(part["records"] for part in parts.values()),
        "stages_total": sum(part["stages"] for part in parts.values()),
        "digest": None if row.revoked_at else joint_digest([p["digest"] for p in parts.values()]),
        "aliases": sorted(row.aliases),
        "scores": row.scores if scored else None,
        "alert": row.alert if scored else None,
        "predecessor": row.predecessor,
        "successor": row.successor,
        "created_at": row.created_at,
        "revoked_at": None if row.collected else row.revoked_at,
        "collected_at": row.revoked_at if row.collected else None,
    }
