"""Reading the log. Nothing here fails on a damaged entry, or no check could name it."""

import json

from sqlalchemy import LargeBinary, cast
from sqlmodel import Session, col, select

from apple.api import receipts as api
from apple_server.storage.database import among
from apple_server.storage.tables import Entry


def read_entries(session: Session, numbers: list[int]) -> list[api.Entry]:
    stored = select(Entry.number, cast(Entry.body, LargeBinary), cast(Entry.hash, LargeBinary))
    found = {
        number: _entry(number, body.decode(errors="replace"), digest.hex())
        for number, body, digest in session.exec(stored.where(among(col(Entry.number), numbers)))
    }
    return [found[number] for number in numbers]


def _entry(number: int, body: str, digest: str) -> api.Entry:
    stored = {"number": number, "body": body, "hash": digest}
    try:
        return api.Entry.model_validate(json.loads(body) | stored)
    except (ValueError, TypeError):
        return api.Entry.model_validate(stored)
