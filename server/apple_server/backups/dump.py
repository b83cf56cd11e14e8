"""The database as parts of a backup, and back.

Rows are copied and not pages: SQLite copies those only to a plain file, or whole into memory.
"""

import json
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from sqlmodel import Session

from apple_server.backups.parts import Kind, Part

PART_BYTES = 1 << 20
_ENCODER = json.JSONEncoder(
    separators=(",", ":"), default=lambda binary: {"base64": b64encode(binary).decode()}
)


def dump(session: Session) -> Iterator[Part]:
    """As it is in that session's snapshot, whichever migration it is at."""
    run = session.connection().exec_driver_sql
    own = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite!_%' ESCAPE '!'"
    definitions = run(own).all()
    tables = [name for kind, name, _ in definitions if kind == "table"]
    for kind, name, statement in definitions:
        if kind == "table":
            yield Part(Kind.DEFINITION, name, statement.encode())
    # The counters go first. Each insert then finds its table's, and does not add a second.
    for table in ("sqlite_sequence", *tables):
        yield from _rows(table, run(f'SELECT * FROM "{table}"'))
    for kind, name, statement in definitions:
        if kind != "table":
            yield Part(Kind.DEFINITION, name, statement.encode())


def load(database: sqlite3.Connection, part: Part) -> None:
    if part.kind == Kind.DEFINITION:
        database.execute(part.content.decode())
        return
    rows = json.loads(part.content, object_hook=lambda binary: b64decode(binary["base64"]))
    places = ",".join("?" * len(rows[0]))
    database.executemany(f'INSERT INTO "{part.name}" VALUES ({places})', rows)


def _rows(table: str, rows: Iterable[Iterable[Any]]) -> Iterator[Part]:
    texts: list[str] = []
    size = 0
    for row in rows:
        texts.append(_ENCODER.encode(tuple(row)))
        size += len(texts[-1])
        if size >= PART_BYTES:
            yield _part(table, texts)
            texts, size = [], 0
    if texts:
        yield _part(table, texts)


def _part(table: str, texts: list[str]) -> Part:
    return Part(Kind.ROWS, table, f"[{','.join(texts)}]".encode())
