"""What becomes of a version that held forgotten data."""

from sqlmodel import Session

from apple_server.audit.log import record
from apple_server.datasets.scores import headline, stored_scores
from apple_server.models.versions import aliases_of
from apple_server.storage.tables import Dataset, Model, Version, now


def revoke(session: Session, actor: str, version: Version) -> list[str]:
    """Gives its aliases. Call it before its stages are tainted, while its scores can be read."""
    aliases = [alias.name for alias in aliases_of(session, version)]
    if version.revoked_at is None:
        version.revoked_at, version.alert = now(), None
        version.parts = {label: part | {"digest": None} for label, part in version.parts.items()}
        if aliases and (scores := stored_scores(session, [version.id]).get(version.id)):
            version.baseline = headline(scores)
        model = session.get_one(Model, version.model_id)
        names = {"model": model.name, "dataset": session.get_one(Dataset, model.dataset_id).name}
        record(session, actor, "version.revoked", **names, version=version.number, aliases=aliases)
    return aliases
