"""The PostgreSQL database. As with SQLite, there is one writer at a time and readers never wait."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session

from apple_migrations import upgrade
from apple_server.errors import StoreError
from apple_server.storage import clock
from apple_server.storage.keys import Keys
from apple_server.storage.postgres import dialect
from apple_server.storage.postgres.connections import Address, Link
from apple_server.storage.postgres.listener import CHANNEL, Listener
from apple_server.storage.postgres.locks import READING, REWRITING, WRITING, holders
from apple_server.storage.postgres.moving import move_under
from apple_server.storage.postgres.presence import arrive
from apple_server.storage.postgres.veils import VeilGoneError, Veils
from apple_server.storage.transactions import PATIENCE_SECONDS, Transactions

READERS, MORE_READERS = 8, 12
"""Connections that stay open, and those that a burst may add."""
REWRITTEN = ("record", "slice", "stage", "modelnote", "versionnote")
"""The tables that lose pseudonyms, or text that someone has typed and taken back."""
_TRY_LOCK = "SELECT pg_try_advisory_lock(%s, %s)"


class Postgres(Transactions):
    def __init__(self, url: str, keys: Keys, heard: Callable[[], None] = lambda: None) -> None:
        """`heard` is called after a commit of another process."""
        self._address, self._own = Address(url), secrets.token_hex(8)
        super().__init__(self._address.place)
        self._veils, self._heard, self._held = Veils(keys, self.place), heard, ExitStack()
        self._reader = self._engine(psycopg.IsolationLevel.REPEATABLE_READ, read_only=True)
        # Each statement must see the last writer's commit, which may come while it waits its turn.
        self._writer = self._engine(psycopg.IsolationLevel.READ_COMMITTED, read_only=False)
        event.listen(self._writer, "begin", self._take_turn)
        with ExitStack() as undo, explained(self.place):
            undo.callback(self.close)
            upgrade(self._reader, self._writer)
            event.listen(self._writer, "begin", self._find_veil)
            event.listen(self._reader, "begin", self._find_veil)
            with self.read() as session:  # first, for the plainer message on another's key store
                self._format = _format(_link(session.connection()))
            link = self._address.connect()
            undo.callback(link.close)
            self._held.enter_context(arrive(link, self.place, keys.folder))
            self._held.callback(Listener(self._address, link, self._own, self._hear).close)
            undo.pop_all()

    def veil_anew(self, session: Session) -> list[str]:
        """Moves every veiled value under a new key. Gives the keys that a commit makes useless."""
        link, former = _link(session.connection()), self._veils.names()
        if _format(link) != self._format:  # it may have veiled columns that would be left behind
            raise StoreError(f"A newer release of APPLE has migrated {self.place}. Upgrade APPLE.")
        veil = self._veils.make()
        move_under(veil, link, self._veils, self._writer.dialect)
        link.execute("DELETE FROM veil")
        link.execute("INSERT INTO veil VALUES (%s)", [veil.name])
        link.veil = veil
        return former

    def scrub(self) -> None:
        with explained(self.place):
            with self.write() as session:
                former = self.veil_anew(session)
            self._outlast_readers()
        self._veils.destroy(former)

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        with ExitStack() as stack:
            with explained(self.place):
                link = stack.enter_context(self._address.connect())
                # A statement that waited for the lock would keep dead tuples from the rewrite.
                for _ in self._patiently(0.05):
                    if link.execute(_TRY_LOCK, REWRITING).fetchall() == [(True,)]:
                        break
            yield

    def vacuum(self) -> None:
        """A plain VACUUM would leave the bytes of dead tuples in the pages' free space."""
        with explained(self.place), self._address.connect() as link:
            self._outlast_readers()  # or the rows that they can see would be copied along
            # Readers queue behind a lock that is being waited for, so it is asked for briefly.
            link.execute("SET lock_timeout = '100ms'")
            for table in REWRITTEN:
                for _ in self._patiently(0.2):
                    with suppress(psycopg.errors.LockNotAvailable):
                        link.execute(SQL("VACUUM (FULL, ANALYZE) {}").format(Identifier(table)))
                        break

    def close(self) -> None:
        with suppress(psycopg.Error):
            self._held.close()
        super().close()

    def _session(self, engine: Engine) -> Session:
        """A second try outlives a restart of the server, and a veil that ends just then."""
        try:
            return self._begun(engine)
        except (DBAPIError, VeilGoneError) as error:
            if isinstance(error, DBAPIError) and not error.connection_invalidated:
                raise
            return self._begun(engine)

    def _begun(self, engine: Engine) -> Session:
        with ExitStack() as undo:
            session = undo.enter_context(super()._session(engine))
            session.connection()
            undo.pop_all()
            return session

    def _engine(self, isolation: psycopg.IsolationLevel, read_only: bool) -> Engine:
        def connect() -> Link:
            link = self._address.connect()
            link.autocommit, link.isolation_level, link.read_only = False, isolation, read_only
            return link

        engine = create_engine(
            dialect.URL,
            creator=connect,
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=READERS,
            max_overflow=MORE_READERS,
            pool_timeout=PATIENCE_SECONDS,
            pool_use_lifo=True,
        )
        assert isinstance(engine.dialect, dialect.Dialect)
        engine.dialect.veils = self._veils
        event.listen(engine, "checkin", _drop_veil)
        return engine

    def _take_turn(self, connection: Connection) -> None:
        """The notice goes out with the commit."""
        turn = "SELECT pg_advisory_xact_lock(%s, %s), pg_notify(%s, %s)"
        connection.exec_driver_sql(turn, (*WRITING, CHANNEL, self._own))

    def _find_veil(self, connection: Connection) -> None:
        first = (
            "SELECT (SELECT name FROM veil), clock_timestamp(), "
            "pg_advisory_xact_lock_shared(%s, %s)"
        )
        asked = clock.now()
        name, told, _ = connection.exec_driver_sql(first, READING).one()
        clock.follow(asked, told)
        _link(connection).veil = name and self._veils.named(name)

    def _outlast_readers(self) -> None:
        with self.read() as session:
            link = _link(session.connection())
            # Its own lock is among them, and ends with this block.
            earlier = holders(link, READING)
        for _ in self._patiently(0.005):
            with self.read() as session:
                if not earlier & holders(_link(session.connection()), READING):
                    return

    def _patiently(self, pause: float) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(pause)
        raise StoreError(f"Another program keeps a transaction open in {self.place}. End it.")

    def _hear(self) -> None:
        self.changed.set()
        self._heard()


@contextmanager
def explained(place: str) -> Iterator[None]:
    try:
        yield
    except (psycopg.Error, DBAPIError, LookupError) as error:
        cause = " ".join(str(getattr(error, "orig", error)).split())
        raise StoreError(f"{place} cannot be used: {cause}") from None


def _format(link: Link) -> list[Any]:
    return link.execute("TABLE alembic_version").fetchall()


def _drop_veil(link: Link | None, _record: object) -> None:
    """A connection may idle for days, and must not keep a key that is destroyed meanwhile."""
    if link:
        link.veil = None


def _link(connection: Connection) -> Link:
    link: Any = connection.connection.driver_connection
    assert isinstance(link, Link)
    return link
