"""The SQLite database: transactions, upgrades, and leaving no trace of what was deleted."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    ColumnElement,
    Dialect,
    Engine,
    String,
    TypeDecorator,
    bindparam,
    create_engine,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Mapped
from sqlalchemy.sql.functions import FunctionElement
from sqlmodel import Session, SQLModel, insert

from apple_migrations import upgrade
from apple_server.errors import StoreError
from apple_server.storage.transactions import PATIENCE_SECONDS, Transactions

PRAGMAS = (
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # zeroes free pages, and the space of deleted rows
    "temp_store = MEMORY",  # a sort must not spill to a file that no forget knows
    "cache_size = -32768",
)
PREPARED_STATEMENTS = 512
"""For each connection. With the usual 128, each forget would prepare some of its own again."""

Item = TypeVar("Item")


class Database(Transactions):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path = path
        self._reader, self._writer = self._engine("BEGIN"), self._engine("BEGIN IMMEDIATE")
        try:
            self._use_write_ahead_log()
            upgrade(self._reader, self._writer)
        except (sqlite3.DatabaseError, LookupError) as error:
            raise StoreError(f"{path} cannot be opened: {error}") from error

    def scrub(self) -> None:
        """Empties the write-ahead log, which still holds the pages as they were."""
        with self._writing, closing(self._connect()) as connection:
            # SQLite would go on waiting for an old reader's lock after new ones have taken it over.
            connection.execute("PRAGMA busy_timeout = 0")
            deadline = time.monotonic() + PATIENCE_SECONDS
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise StoreError(f"Another program holds {self.path} open. Close it.")
                time.sleep(0.002)

    def vacuum(self) -> None:
        """Rewrites the file. A row that SQLite once moved leaves a copy that no delete zeroes."""
        with self._writing, closing(self._connect()) as connection:
            connection.execute("VACUUM")

    def _connect(self) -> sqlite3.Connection:
        return connect(self.path)

    def _use_write_ahead_log(self) -> None:
        with closing(self._connect()) as connection:
            connection.execute("PRAGMA journal_mode = WAL")

    def _engine(self, begin: str) -> Engine:
        engine = create_engine(
            "sqlite:///file",
            creator=self._connect,
            hide_parameters=True,
            max_overflow=-1,
            pool_use_lifo=True,  # the last one used has its pages and statements at hand
        )

        def do_begin(dbapi_connection: Any) -> None:
            dbapi_connection.execute(begin)

        # Not as an event: with any listener, each statement looks for listeners of its own.
        engine.dialect.do_begin = do_begin  # type: ignore[method-assign]
        return engine


def connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path,
        PATIENCE_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=PREPARED_STATEMENTS,
    )
    for pragma in PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    return connection


class Numbers(FunctionElement[int]):
    """Those of a JSON array, as a subquery."""

    inherit_cache = True


class Moment(FunctionElement[str]):
    """A time as a member of a JSON document."""

    inherit_cache = True


@compiles(Numbers)
def _numbers(element: Numbers, compiler: Any, **options: Any) -> str:
    return f"(SELECT value FROM json_each({compiler.process(element.clauses, **options)}))"


@compiles(Moment)
def _moment(element: Moment, compiler: Any, **options: Any) -> str:
    return f"({compiler.process(element.clauses, **options)} || 'Z')"


class _Listed(TypeDecorator[Iterable[int]]):
    impl, cache_ok = String, True

    def process_bind_param(self, value: Iterable[int] | None, dialect: Dialect) -> str:
        return json.dumps(list(value or ()))


def among(column: Mapped[Any], numbers: Iterable[int]) -> ColumnElement[bool]:
    """`column IN numbers`, for more numbers than a statement may have parameters."""
    return column.bool_op("IN")(Numbers(json.dumps(list(numbers))))


def among_given(column: Mapped[Any], parameter: str) -> ColumnElement[bool]:
    """`among`, for a statement that is built once: building one costs more than running it."""
    return column.bool_op("IN")(Numbers(bindparam(parameter, type_=_Listed())))


def columns_of(table: type[SQLModel], names: Iterable[str]) -> list[Any]:
    return [getattr(table, name) for name in names]


def insert_many(session: Session, table: type[SQLModel], rows: list[tuple[Any, ...]]) -> None:
    """Rows of every column, in order. Past SQLAlchemy, whose conversions would triple the time.

    The columns must need none: integers and bytes.
    """
    connection, statement = session.connection(), insert(table)
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(str(statement.compile(connection)), rows)
        return
    # An array to a column, so that one statement carries many rows.
    columns = statement.table.columns
    names = ", ".join(f'"{column.name}"' for column in columns)
    arrays = ", ".join(f"%b::{column.type.compile(connection.dialect)}[]" for column in columns)
    many = f'INSERT INTO "{statement.table.name}" ({names}) SELECT * FROM unnest({arrays})'
    for some in batches(rows):
        connection.exec_driver_sql(many, tuple(map(list, zip(*some, strict=True))))


def batches(items: Sequence[Item], size: int = 8192) -> Iterator[Sequence[Item]]:
    """Few enough at a time to be the parameters of one statement."""
    for start in range(0, len(items), size):
        yield items[start : start + size]
