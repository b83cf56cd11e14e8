"""The key store: a small file for each blob's key, and the registry's secret.

Mirror this folder, and never snapshot it: destroying a key then ends every copy of its blob.
"""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from apple_server.storage.blobs import BlobGoneError, Sealed
from apple_server.storage.files import sync_folder, write_all_durably, write_durably

# What it also holds where the database or the blobs are not in the home.
VEIL, PRESENCE, BLOBS_MARKED = "veil-", "presence.lock", "blobs-marked"


class Keys:
    """A key is pending until it is known whether the transaction that brought it committed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pending, self._settled = folder / "pending", folder / "settled"
        for made in (folder, self._pending, self._settled):
            made.mkdir(mode=0o700, parents=True, exist_ok=True)

    def secret(self) -> bytes | None:
        path = self.folder / "secret"
        return path.read_bytes() if path.exists() else None

    def make_secret(self) -> bytes:
        secret = secrets.token_bytes(32)
        self.put_secret(secret)
        return secret

    def put_secret(self, secret: bytes) -> None:
        draft = self.folder / "secret.draft"
        draft.unlink(missing_ok=True)
        write_durably(draft, secret)
        draft.rename(self.folder / "secret")
        sync_folder(self.folder)

    def put(self, blobs: Iterable[Sealed]) -> None:
        write_all_durably({self._pending / sealed.id: sealed.key for sealed in blobs})
        sync_folder(self._pending)

    def get(self, blob_id: str) -> Sealed:
        # Keys only move from pending to settled, so this order cannot miss one.
        for folder in (self._pending, self._settled):
            with suppress(FileNotFoundError):
                if any(key := (folder / blob_id).read_bytes()):
                    return Sealed(blob_id, key)
        raise BlobGoneError(f"The key of blob {blob_id} is missing from {self.folder}.")

    def in_use(self) -> bool:
        veils = self.folder.glob(f"{VEIL}*")
        return any(self._pending.iterdir()) or any(self._settled.iterdir()) or any(veils)

    def pending(self) -> list[str]:
        return [path.name for path in self._pending.iterdir()]

    def settled(self) -> list[str]:
        return [path.name for path in self._settled.iterdir()]

    def settle(self, blob_id: str) -> None:
        (self._pending / blob_id).rename(self._settled / blob_id)

    def destroy(self, blob_ids: Iterable[str]) -> None:
        shred(folder / one for one in blob_ids for folder in (self._pending, self._settled))

    def destroy_all(self) -> None:
        """With the secret. The folder is left empty."""
        self.destroy(self.pending() + self.settled())
        others = "secret", "secret.draft", PRESENCE, BLOBS_MARKED
        shred([*self.folder.glob(f"{VEIL}*"), *(self.folder / name for name in others)])
        self._pending.rmdir()
        self._settled.rmdir()


def shred(paths: Iterable[Path]) -> None:
    """Overwrites before it unlinks, so that the disk's free space does not keep the key."""
    touched = set()
    for path in paths:
        with suppress(FileNotFoundError), path.open("r+b", buffering=0) as file:
            file.write(bytes(os.fstat(file.fileno()).st_size))
            os.fsync(file.fileno())
            path.unlink()
            touched.add(path.parent)
    for folder in touched:
        sync_folder(folder)
