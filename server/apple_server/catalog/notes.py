"""Tags and descriptions."""

from sqlmodel import Session

from apple.api.catalog import MOST_TAGS, ModelChange, VersionChange
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.errors import InvalidError
from apple_server.models.tables import ModelNote, Note, VersionNote
from apple_server.storage.tables import Dataset, Model, Version


def change_model(session: Session, caller: Caller, model: Model, change: ModelChange) -> None:
    caller.require_whole(session.get_one(Dataset, model.dataset_id))
    _amend(session, session.get(ModelNote, model.id) or ModelNote(model_id=model.id), change)
    if change.alert_margin is not None:
        model.alert_margin = change.alert_margin
    details = {"fields": _fields(change), "alert_margin": model.alert_margin}
    record(session, caller.name, "model.changed", model=model.name, **details)


def change_version(
    session: Session, caller: Caller, model: Model, version: Version, change: VersionChange
) -> None:
    caller.require_whole(session.get_one(Dataset, model.dataset_id))
    note = session.get(VersionNote, version.id) or VersionNote(version_id=version.id)
    _amend(session, note, change)
    names = {"model": model.name, "version": version.number}
    record(session, caller.name, "version.changed", **names, fields=_fields(change))


def _amend(session: Session, note: Note, change: VersionChange) -> None:
    tags = {k: v for k, v in sorted({**note.tags, **change.tags}.items()) if v is not None}
    if len(tags) > MOST_TAGS:
        raise InvalidError(f"That makes {len(tags)} tags, and {MOST_TAGS} fit. Remove some.")
    note.tags = tags
    if change.description is not None:
        note.description = change.description
    lines = [note.description, *(f"{name}={value}" for name, value in tags.items())]
    note.folded = "\n".join(lines).casefold()
    session.add(note)


def _fields(change: VersionChange) -> list[str]:
    """The log gets these and not the text: what was written by mistake must be removable."""
    return sorted(change.model_dump(exclude_defaults=True))
