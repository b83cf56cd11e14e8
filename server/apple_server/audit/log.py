"""Writing to the log. An entry commits with what it tells of, or not at all."""

import json

from pydantic_core import to_jsonable_python
from sqlmodel import Session, col, insert, select

from apple.proof.chain import START, link
from apple_server.storage.tables import Entry, now

_HEAD = select(Entry).order_by(col(Entry.number).desc()).limit(1)
_LAST = _HEAD.with_only_columns(col(Entry.number), col(Entry.hash))
_APPEND = insert(Entry)


def record(session: Session, actor: str, action: str, /, **details: object) -> Entry:
    """Entries outlive every forget: no raw id, source's name or digest may be among the details."""
    session.flush()
    last = session.connection().execute(_LAST).first()
    number = last.number + 1 if last else 1
    fields = {"number": number, "at": now(), "actor": actor, "action": action, "details": details}
    body = json.dumps(to_jsonable_python(fields, bytes_mode="hex"), separators=(",", ":"))
    entry = Entry(number=number, body=body, hash=link(last.hash if last else START, body))
    session.connection().execute(_APPEND, entry.model_dump())
    return entry


def head(session: Session) -> Entry | None:
    return session.exec(_HEAD).first()
