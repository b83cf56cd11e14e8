"""Writing to the log. An entry commits with what it tells of, or not at all."""

import json

from pydantic_core import to_jsonable_python
from sqlmodel import Session, col, select

from apple.proof.chain import START, link
from apple_server.storage.tables import Entry, now

_HEAD = select(Entry).order_by(col(Entry.number).desc()).limit(1)


def record(session: Session, actor: str, action: str, /, **details: object) -> Entry:
    """Entries outlive every forget: no raw id, source's name or digest may be among the details."""
    last = head(session)
    number = last.number + 1 if last else 1
    fields = {"number": number, "at": now(), "actor": actor, "action": action, "details": details}
    body = json.dumps(to_jsonable_python(fields, bytes_mode="hex"), separators=(",", ":"))
    entry = Entry(number=number, body=body, hash=link(last.hash if last else START, body))
    session.add(entry)
    return entry


def head(session: Session) -> Entry | None:
    return session.exec(_HEAD).first()
