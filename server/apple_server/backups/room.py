"""Where a restore goes. It must be empty, and is so again if the restore fails."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from apple_server.backups.opening import UNFINISHED
from apple_server.errors import StoreError
from apple_server.settings import Settings
from apple_server.storage.files import sync_folder
from apple_server.storage.keys import Keys
from apple_server.storage.places import BLOBS, DATABASE, MARK, blobs_of, require_driver

NAME_THE_JOURNAL = (
    "Name this registry's newest journal with --journal or APPLE_JOURNAL. If it is lost, "
    "--without-journal restores anyway: all that was forgotten since the backup comes back, "
    "revoked tokens work again, and version numbers are given out again."
)
CLAIM = "registry/restoring"
"""In a bucket, while all that is in it is one restore's."""


@contextmanager
def all_or_nothing(settings: Settings, source: Path | None) -> Iterator[None]:
    """In place, since the key store may be on another disk. No start passes the marker."""
    marker = settings.shared / UNFINISHED
    if not marker.exists():
        _require_room(settings, source)
    for folder in (settings.home, settings.shared):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with marker.open("a+b", buffering=0) as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(f"Another restore into {settings.home} is under way.") from None
        # It lists what lies outside the home, so that a second try removes only the first's work.
        _undo(settings, marker)
        try:
            _require_room(settings, source)
            made = (
                [settings.keys] if source == settings.journal else [settings.keys, settings.journal]
            )
            held.write(b"\0".join(map(bytes, made)))
            os.fsync(held.fileno())
            sync_folder(settings.shared)
            if bucket := blobs_of(settings).bucket:
                bucket.put(CLAIM, bytes(settings.keys))
            yield
        except BaseException:
            _undo(settings, marker)
            marker.unlink()
            raise
        marker.unlink()
        sync_folder(settings.shared)
        if bucket:
            with suppress(OSError):  # with no marker, it claims nothing
                bucket.delete([CLAIM])


def _require_room(settings: Settings, source: Path | None) -> None:
    expected = [settings.keys, settings.journal, source or settings.journal]
    for folder in (settings.home, settings.keys):
        for path in folder.iterdir() if folder.exists() else ():
            leads_there = any(one.is_relative_to(path.resolve()) for one in expected)
            if not leads_there and path.name not in (UNFINISHED, "lost+found"):
                variable = "APPLE_HOME" if folder == settings.home else "APPLE_KEYS"
                raise StoreError(
                    f"{folder} is not empty, and a restore replaces nothing. "
                    f"Set {variable} to an empty folder."
                )
    if (bucket := blobs_of(settings).bucket) and any(bucket.starting("")):
        raise StoreError(
            f"{bucket} is not empty, and a restore replaces nothing. "
            "Give APPLE_BLOB_URL another prefix."
        )
    if settings.database_url:
        _require_free_database(settings.database_url.get_secret_value())
    if source and not source.is_file():
        raise StoreError(f"There is no journal at {source}. {NAME_THE_JOURNAL}")
    if source != settings.journal and settings.journal.exists():
        raise StoreError(
            f"The restored registry would keep its journal at {settings.journal}, where there is "
            "one already. Move that away, or set APPLE_JOURNAL to another file."
        )


def _undo(settings: Settings, marker: Path) -> None:
    if not (listed := marker.read_bytes()):
        return
    keys, *journals = (Path(os.fsdecode(path)) for path in listed.split(b"\0"))
    blobs = blobs_of(settings)
    if blobs.bucket and blobs.bucket.get(CLAIM) == bytes(keys):
        blobs.delete_all(blobs.sizes())
        blobs.bucket.delete([MARK, CLAIM])
    if keys.is_dir():
        if settings.database_url:
            _clear_database(settings.database_url.get_secret_value(), Keys(keys))
        Keys(keys).destroy_all()
    shutil.rmtree(settings.home / BLOBS, ignore_errors=True)
    for path in (*journals, *settings.home.glob(f"{DATABASE}*"), settings.home / "opening.lock"):
        path.unlink(missing_ok=True)
    os.truncate(marker, 0)


def _require_free_database(url: str) -> None:
    require_driver("postgres")
    from apple_server.storage.postgres.clearing import holds_a_registry
    from apple_server.storage.postgres.connections import Address

    if holds_a_registry(address := Address(url)):
        raise StoreError(
            f"{address.place} holds a registry, and a restore replaces nothing. "
            "Set APPLE_DATABASE_URL to an empty database."
        )


def _clear_database(url: str, keys: Keys) -> None:
    require_driver("postgres")
    from apple_server.storage.postgres.clearing import clear
    from apple_server.storage.postgres.connections import Address

    clear(Address(url), keys)
