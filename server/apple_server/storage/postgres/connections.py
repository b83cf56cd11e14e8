"""Connecting to PostgreSQL. No message here holds the URL, since that may hold a password."""

import json
import math
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg.types.json import set_json_dumps, set_json_loads

from apple_server.errors import StoreError
from apple_server.storage.columns import ToVeil, escape_json, unescape_json
from apple_server.storage.postgres.veils import Veil
from apple_server.storage.transactions import PATIENCE_SECONDS

SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
DEFAULTS = {
    "application_name": "apple",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
SESSION = {
    "timezone": "UTC",
    "jit": "off",
    "lock_timeout": f"{PATIENCE_SECONDS}s",
    # Those of a role or a server would fail an erasure at the same step in each try.
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    # A machine that vanishes must not keep the one write lock for hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
    "tcp_user_timeout": "30s",
}


class Link(psycopg.Connection[Any]):
    veil: Veil | None = None
    """That of its transaction's snapshot."""


class _Veiling(Dumper):
    format = Format.BINARY
    oid = psycopg.postgres.types["bytea"].oid

    def dump(self, obj: ToVeil) -> bytes:
        assert isinstance(self.connection, Link)
        assert self.connection.veil
        return self.connection.veil.cover(obj.text.encode())


class Address:
    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        try:
            given: dict[str, Any] = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, ValueError):
            given = {}
        host, port, name = (given.get(part, "") for part in ("host", "port", "dbname"))
        # A password with a bare @ or / is taken for these, which errors would quote.
        if scheme not in SCHEMES or not name or "@" in host + name or port.strip(",0123456789"):
            raise StoreError(
                "APPLE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with any @, /, % or space in the password percent-encoded."
            )
        self.place = f"postgresql://{host}{port and ':'}{port}/{name}"
        self._parameters: dict[str, Any] = DEFAULTS | given | {"client_encoding": "UTF8"}

    def connect(self) -> Link:
        """In autocommit. Nothing is prepared, so each plan knows how long its lists are."""
        link = Link.connect(**self._parameters, autocommit=True, prepare_threshold=None)
        link.execute(
            "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) "
            "AS wanted(name, value) WHERE current_setting(name, true) IS NOT NULL",
            (list(SESSION), list(SESSION.values())),
        )
        # Keys are destroyed on the word of a commit, so no crash may take one back.
        link.execute(
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )
        link.adapters.register_dumper(ToVeil, _Veiling)
        set_json_dumps(_dumps, link)
        set_json_loads(_loads, link)
        return link


def _dumps(value: Any) -> str:
    return escape_json(json.dumps(_finite(value)))


def _loads(document: str | bytes) -> Any:
    return json.loads(unescape_json(document if isinstance(document, str) else document.decode()))


def _finite(value: Any) -> Any:
    """Python writes NaN and Infinity, which are not JSON. The API gives them as null too."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case dict():
            return {key: _finite(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_finite, value))
    return value
