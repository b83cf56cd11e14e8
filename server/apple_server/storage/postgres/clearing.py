"""For a restore: whether a database is free, and making it so again."""

from psycopg.sql import SQL, Identifier

from apple_server.storage.keys import VEIL, Keys
from apple_server.storage.postgres.connections import Address, Link
from apple_server.storage.postgres.database import explained


def holds_a_registry(address: Address) -> bool:
    with explained(address.place), address.connect() as link:
        return _veil(link) is not None


def clear(address: Address, keys: Keys) -> None:
    """Only a registry whose veil is in that key store, and so never another's."""
    with explained(address.place), address.connect() as link:
        if (veil := _veil(link)) and (keys.folder / f"{VEIL}{veil.hex()}").exists():
            # Those that refer to no other table. The rest follow from them.
            roots = "veil", "identity", "blob", "token", "replay", "dataset", "erasure", "entry"
            names = SQL(", ").join(map(Identifier, (*roots, "backup", "webhook")))
            link.execute(SQL("TRUNCATE {} CASCADE").format(names))


def _veil(link: Link) -> bytes | None:
    if link.execute("SELECT to_regclass('veil')").fetchall() == [(None,)]:
        return None
    return next((name for (name,) in link.execute("SELECT name FROM veil")), None)
