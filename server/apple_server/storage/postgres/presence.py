"""Telling the registry's key store from a copy of it, in which no erasure would destroy a key.

Each process holds a shared lock in the database and another in the key store. So whoever finds the
first taken and the second free has another folder, or a file system whose locks are not shared.
Whoever finds the reverse has a copy of the database.
"""

import fcntl
import time
from contextlib import ExitStack
from pathlib import Path

from apple_server.errors import StoreError
from apple_server.storage.keys import PRESENCE
from apple_server.storage.postgres.connections import Link
from apple_server.storage.postgres.locks import ARRIVING, PRESENT, holders

LINGER_SECONDS = 3.0
"""How long the database may take to notice that a process has died, or one to connect again."""
OTHER_KEYS = (
    "{keys} is not the key store that the running processes of {place} use: it is a copy, or its "
    "file system does not share locks. Mount the one folder on every machine, and name it in "
    "APPLE_KEYS."
)
OTHER_DATABASE = (
    "A process that uses {keys} is not connected to {place}. If that is a copy of its database, an "
    "erasure in either would destroy the keys of the other. Stop that process, or give this one "
    "the same APPLE_DATABASE_URL."
)


def arrive(link: Link, place: str, keys: Path) -> ExitStack:
    """Gives what holds the key store's lock. The connection holds the other."""
    with ExitStack() as stack:
        file = stack.enter_context((keys / PRESENCE).open("a+b"))
        link.execute("SELECT pg_advisory_lock(%s, %s)", ARRIVING)
        deadline = time.monotonic() + LINGER_SECONDS
        while (is_free := _is_free(file.fileno())) == bool(holders(link, PRESENT)):
            if time.monotonic() > deadline:
                refusal = OTHER_KEYS if is_free else OTHER_DATABASE
                raise StoreError(refusal.format(keys=keys, place=place))
            time.sleep(0.05)
        fcntl.flock(file, fcntl.LOCK_SH)
        be_present(link)
        link.execute("SELECT pg_advisory_unlock(%s, %s)", ARRIVING)
        return stack.pop_all()


def be_present(link: Link) -> None:
    link.execute("SELECT pg_advisory_lock_shared(%s, %s)", PRESENT)


def _is_free(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
