"""Between PostgreSQL and a SQLite database in memory.

A backup always holds SQLite's tables, so any backup restores into either.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Connection, StaticPool, create_engine, text
from sqlmodel import Session

from apple_migrations import upgrade
from apple_server.errors import StoreError
from apple_server.storage.database import connect
from apple_server.storage.metadata import every_table

ROWS_AT_A_TIME = 8192


def in_memory() -> sqlite3.Connection:
    return connect(Path(":memory:"))


@contextmanager
def upgraded(database: sqlite3.Connection) -> Iterator[Session]:
    engine = create_engine(
        "sqlite://", creator=lambda: database, poolclass=StaticPool, hide_parameters=True
    )
    try:
        upgrade(engine, engine)
    except LookupError as error:
        raise StoreError(f"The backup cannot be opened: {error}") from None
    with Session(engine) as session:
        yield session


@contextmanager
def as_sqlite(snapshot: Session) -> Iterator[Session]:
    source = snapshot.connection()
    if source.dialect.name == "sqlite":
        yield snapshot
        return
    with closing(in_memory()) as database, upgraded(database) as session:
        database.execute("BEGIN")
        _copy(source, session.connection())
        database.execute("DELETE FROM sqlite_sequence")
        for table in every_table():
            if table.kwargs.get("sqlite_autoincrement"):
                given = f"SELECT last_value - (NOT is_called)::int FROM {table.name}_id_seq"
                last = source.scalar(text(given))
                database.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table.name, last))
        yield session


def fill_postgres(sqlite: Session, postgres: Session) -> None:
    source, target = sqlite.connection(), postgres.connection()
    _copy(source, target)
    counters: dict[str, int] = dict(source.execute(text("SELECT * FROM sqlite_sequence")).all())
    for table in every_table():
        if (key := table.autoincrement_column) is not None:
            go_on = (
                f"SELECT setval(pg_get_serial_sequence('{table.name}', '{key.name}'), "
                f'greatest(max({key.name}), :last) + 1, false) FROM "{table.name}"'
            )
            target.execute(text(go_on), {"last": counters.get(table.name, 0)})


def _copy(source: Connection, target: Connection) -> None:
    for table in every_table():
        rows = source.execute(table.select().execution_options(yield_per=ROWS_AT_A_TIME))
        for some in rows.partitions():
            target.execute(table.insert(), [row._asdict() for row in some])
