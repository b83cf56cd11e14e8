"""The SQLite database: transactions, upgrades, and leaving no trace of what was deleted."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, create_engine, event, func, select
from sqlalchemy.orm import Mapped
from sqlmodel import Session, SQLModel, insert

from apple_migrations import upgrade
from apple_server.errors import StoreError

PATIENCE_SECONDS = 300
PRAGMAS = (
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # zeroes free pages, and the space of deleted rows
    "temp_store = MEMORY",  # a sort must not spill to a file that no forget knows
    "cache_size = -32768",
)

Item = TypeVar("Item")


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.changed = threading.Event()
        """Set by each commit of this process."""
        self.around_commit: Callable[[Session], AbstractContextManager[object]] = nullcontext
        """What it raises before the commit undoes the transaction."""
        self._writing = threading.Lock()
        self._reader, self._writer = self._engine("BEGIN"), self._engine("BEGIN IMMEDIATE")
        try:
            self._use_write_ahead_log()
            upgrade(self._reader, self._writer)
        except (sqlite3.DatabaseError, LookupError) as error:
            raise StoreError(f"{path} cannot be opened: {error}") from error

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent snapshot. Keep it short: an erasure waits for it to end."""
        with Session(self._reader, expire_on_commit=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """All or nothing, and one at a time across all processes."""
        with self._writing, Session(self._writer, expire_on_commit=False) as session:
            session.connection()
            yield session
            with self.around_commit(session):
                session.commit()
            self.changed.set()

    def scrub(self) -> None:
        """Empties the write-ahead log, which still holds the pages as they were."""
        with self._writing, closing(self._connect()) as connection:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise StoreError(f"Another program holds {self.path} open. Close it.")
                time.sleep(0.005)

    def vacuum(self) -> None:
        """Rewrites the file. A row that SQLite once moved leaves a copy that no delete zeroes."""
        with self._writing, closing(self._connect()) as connection:
            connection.execute("VACUUM")

    def close(self) -> None:
        self._reader.dispose()
        self._writer.dispose()

    def _connect(self) -> sqlite3.Connection:
        return connect(self.path)

    def _use_write_ahead_log(self) -> None:
        with closing(self._connect()) as connection:
            connection.execute("PRAGMA journal_mode = WAL")

    def _engine(self, begin: str) -> Engine:
        engine = create_engine(
            "sqlite:///file", creator=self._connect, hide_parameters=True, max_overflow=-1
        )

        @event.listens_for(engine, "begin")
        def _begin(connection: Connection) -> None:
            connection.exec_driver_sql(begin)

        return engine


def connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
    )
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    return connection


def among(column: Mapped[Any], numbers: Iterable[int]) -> ColumnElement[bool]:
    """`column IN numbers`, for more numbers than a statement may have parameters."""
    values = func.json_each(json.dumps(list(numbers))).table_valued("value")
    return column.in_(select(values.c.value))


def insert_many(session: Session, table: type[SQLModel], rows: list[tuple[Any, ...]]) -> None:
    """Rows of every column, in order. Past SQLAlchemy, whose conversions would triple the time."""
    connection = session.connection()
    connection.exec_driver_sql(str(insert(table).compile(connection)), rows)


def batches(items: Sequence[Item], size: int = 8192) -> Iterator[Sequence[Item]]:
    """Few enough at a time to be the parameters of one statement."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
