"""What the journal keeps beside an entry of the log. Like the entry, it holds no raw id."""

import json
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import bindparam
from sqlmodel import Session, col, select

from apple_server.backups.tables import Backup
from apple_server.storage.journal import Event
from apple_server.storage.tables import (
    Dataset,
    Entry,
    Erasure,
    Job,
    Model,
    SchemaVersion,
    Selector,
)

Fields = dict[str, Any]

_LATER = select(Entry).where(Entry.number > bindparam("number")).order_by(col(Entry.number))
_NEWEST_JOB = (
    select(Job.id, Job.kind, Dataset.name).join(Dataset).order_by(col(Job.id).desc()).limit(1)
)
_MARKS = select(Selector.kind, Selector.pseudonym, Selector.source, Selector.matched).where(
    Selector.erasure_id == bindparam("erasure")
)


def events_after(session: Session, number: int, limit: int | None = None) -> list[Event]:
    later = session.exec(
        _LATER if limit is None else _LATER.limit(limit), params={"number": number}
    )
    events = [_event(session, entry) for entry in later.all()]
    # Erasures and scorings start jobs that no entry names.
    if events and (job := session.exec(_NEWEST_JOB).first()):
        events[-1].facts["last_job"] = list(job)
    return events


def _event(session: Session, entry: Entry) -> Event:
    fields = json.loads(entry.body)
    gather = FACTS.get(fields["action"])
    facts = gather(session, fields["details"]) if gather else {}
    return Event(
        number=entry.number,
        body=entry.body,
        hash=entry.hash.hex(),
        facts=to_jsonable_python(facts, bytes_mode="hex"),
    )


def _erasure(session: Session, details: Fields) -> Fields:
    erasure = session.get_one(Erasure, details["erasure"])
    marks = session.exec(_MARKS, params={"erasure": erasure.id})
    return {"erasure": erasure.model_dump(), "marks": [list(mark) for mark in marks]}


def _schema(session: Session, details: Fields) -> Fields:
    own = Dataset.name == details["dataset"], SchemaVersion.version == details["version"]
    return {"schema": session.exec(select(SchemaVersion.body).join(Dataset).where(*own)).one()}


def _model(session: Session, details: Fields) -> Fields:
    recipe = select(Model.recipe).where(Model.name == details["model"])
    return {"recipe": session.exec(recipe).one()}


def _backup(session: Session, details: Fields) -> Fields:
    return {"backup": session.get_one(Backup, details["backup"]).model_dump()}


FACTS: dict[str, Callable[[Session, Fields], Fields]] = {
    "erasure.accepted": _erasure,
    "schema.set": _schema,
    "model.created": _model,
    "backup.made": _backup,
}
