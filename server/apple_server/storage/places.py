"""Opening the database and the blobs that the settings name. Drivers are imported on demand."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from sqlmodel import Session, col, select

from apple_server.errors import StoreError
from apple_server.settings import Settings
from apple_server.storage.blobs import Blobs
from apple_server.storage.keys import BLOBS_MARKED, Keys
from apple_server.storage.tables import Blob

if TYPE_CHECKING:
    from apple_server.storage.postgres.database import Postgres

DATABASE, BLOBS = "registry.db", "blobs"
MARK = "registry/seal"
DRIVERS = {
    "postgres": ("psycopg", "APPLE_DATABASE_URL"),
    "s3": ("obstore", "APPLE_BLOB_URL"),
    "ray": ("ray", "APPLE_RAY_ADDRESS"),
}


def require_driver(extra: str) -> None:
    module, variable = DRIVERS[extra]
    if not find_spec(module):
        raise StoreError(
            f"{variable} needs {module}, which is not installed. "
            f"Run `pip install '.[{extra}]'` in APPLE's checkout."
        )


def open_postgres(url: str, keys: Keys, heard: Callable[[], None]) -> "Postgres":
    require_driver("postgres")
    from apple_server.storage.postgres.database import Postgres

    return Postgres(url, keys, heard)


def blobs_of(settings: Settings) -> Blobs:
    if not settings.blob_url:
        return Blobs(settings.home / BLOBS)
    require_driver("s3")
    from apple_server.storage.bucket import Bucket

    return Blobs(settings.home / BLOBS, Bucket.at(settings.blob_url.get_secret_value()))


def require_own_blobs(
    settings: Settings, session: Session, blobs: Blobs, seal: bytes, is_new: bool
) -> None:
    """Two registries in one place would sweep each other's blobs, and one in two would miss some.

    So a place that is not simply the home's folder bears the registry's seal.
    """
    marked = settings.keys / BLOBS_MARKED
    if not (settings.database_url or settings.blob_url or marked.exists()):
        return
    if not (found := blobs.shelf.get(MARK)):
        live = session.exec(select(Blob.id).where(~col(Blob.doomed)).limit(8)).all()
        if not (is_new or (any(map(blobs.has, live)) if live else not marked.exists())):
            raise StoreError(
                f"{blobs.shelf} does not hold this registry's blobs. "
                "Give every process the same APPLE_BLOB_URL."
            )
        blobs.shelf.put(MARK, seal)
    elif found != seal:
        raise StoreError(
            f"{blobs.shelf} holds the blobs of another registry. "
            "Give this one a prefix of its own in APPLE_BLOB_URL."
        )
    marked.touch()
