"""What becomes of a version that held forgotten data."""

from dataclasses import replace

from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple_server.audit.log import record
from apple_server.datasets.scores import headline, stored_scores
from apple_server.graph.taint import Downstream, downstream
from apple_server.models.tables import CollectedVersion
from apple_server.models.versions import aliases_of
from apple_server.storage.members import Members
from apple_server.storage.tables import UNTAINTED, Dataset, Model, Revocation, Version, now

_NEVER_RECALLED = (
    select(Version.id)
    .join(CollectedVersion)
    .join(Model)
    .where(Model.dataset_id == bindparam("dataset"))
    .where(col(Version.id).not_in(select(Revocation.version_id)))
)


def reached_by(session: Session, dataset_id: int, records: Members) -> Downstream:
    """All that is in use, and the collected versions whose downloads nobody has called back yet."""
    found = downstream(session, dataset_id, records)
    if not (collected := set(session.exec(_NEVER_RECALLED, params={"dataset": dataset_id}))):
        return found
    roots = dict(found.roots)
    for key, old in downstream(session, dataset_id, records, ever=True).roots.items():
        if theirs := {one: old.versions[one] for one in collected.intersection(old.versions)}:
            roots.setdefault(key, replace(old, stages={}, versions={})).versions.update(theirs)
    return Downstream(roots)


def revoke(session: Session, actor: str, version: Version) -> list[str]:
    """Gives its aliases. Call it before its stages are tainted, while its scores can be read."""
    aliases = [alias.name for alias in aliases_of(session, version)]
    if version.revoked_at is None:
        version.revoked_at, version.alert = now(), None
        version.parts = {label: part | {"digest": None} for label, part in version.parts.items()}
        if aliases and (scores := stored_scores(session, [version.id], UNTAINTED).get(version.id)):
            version.baseline = headline(scores)
    elif not session.get(CollectedVersion, version.id):
        return aliases
    model = session.get_one(Model, version.model_id)
    names = {"model": model.name, "dataset": session.get_one(Dataset, model.dataset_id).name}
    record(session, actor, "version.revoked", **names, version=version.number, aliases=aliases)
    return aliases
