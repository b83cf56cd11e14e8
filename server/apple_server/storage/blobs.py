"""Bytes at rest, each blob encrypted under a key of its own."""

import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from apple_server.errors import StoreError
from apple_server.storage.shelves import Folder, Listed, Shelf

FORMAT = b"APL1"
NONCE = bytes(12)  # a key encrypts one message, so the nonce need not vary
_ID = re.compile(r".+-[0-9a-f]{16}")


class BlobGoneError(StoreError):
    """Expected where a forget overtakes a reader, which then looks again."""


@dataclass(frozen=True)
class Sealed:
    """A blob with its key. Until the key is stored, the blob dies with this value."""

    id: str
    key: bytes = field(repr=False)


@dataclass(frozen=True)
class Blobs:
    folder: Path
    bucket: Shelf | None = None
    """It takes the folder's place."""

    @property
    def shelf(self) -> Shelf:
        return self.bucket or Folder(self.folder)

    def seal(self, content: bytes, writer: str) -> Sealed:
        """The id starts with the writer's, so that what it never commits can be found."""
        sealed = Sealed(f"{writer}-{secrets.token_hex(8)}", AESGCM.generate_key(256))
        encrypted = AESGCM(sealed.key).encrypt(NONCE, content, sealed.id.encode())
        self.put(sealed.id, FORMAT + encrypted)
        return sealed

    def open(self, sealed: Sealed) -> bytes:
        stored = memoryview(self.stored(sealed.id))
        try:
            return AESGCM(sealed.key).decrypt(NONCE, stored[len(FORMAT) :], sealed.id.encode())
        except InvalidTag:
            raise StoreError(f"Blob {sealed.id} in {self.shelf} is damaged.") from None

    def put(self, blob_id: str, stored: bytes) -> None:
        self.shelf.put(_name(blob_id), stored)

    def stored(self, blob_id: str) -> bytes:
        """As it lies on the shelf, encrypted."""
        if (stored := self.shelf.get(_name(blob_id))) is None:
            raise BlobGoneError(f"Blob {blob_id} is missing from {self.shelf}.")
        return stored

    def has(self, blob_id: str) -> bool:
        return self.shelf.has(_name(blob_id))

    def delete(self, blob_id: str) -> None:
        self.shelf.delete([_name(blob_id)])

    def delete_all(self, blob_ids: Iterable[str]) -> None:
        if self.bucket:  # in one request
            self.bucket.delete(list(map(_name, blob_ids)))
            return
        for blob_id in blob_ids:
            self.delete(blob_id)

    def written_by(self, writer: str) -> list[str]:
        return [blob_id for blob_id, _ in self._listed(_name(f"{writer}-"))]

    def written_before(self, timestamp: float) -> list[str]:
        return [blob_id for blob_id, one in self._listed("") if one.written_at < timestamp]

    def sizes(self) -> dict[str, int]:
        return {blob_id: one.size for blob_id, one in self._listed("")}

    def _listed(self, start: str) -> Iterator[tuple[str, Listed]]:
        """Blobs alone, whatever else lies there."""
        for one in self.shelf.starting(start):
            blob_id = one.name.rpartition("/")[2]
            if _ID.fullmatch(blob_id) and one.name == _name(blob_id):
                yield blob_id, one


def _name(blob_id: str) -> str:
    return f"{blob_id[:2]}/{blob_id}"


def new_writer() -> str:
    return secrets.token_hex(8)
