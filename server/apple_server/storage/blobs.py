"""Bytes at rest, each blob encrypted under a key of its own."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from apple_server.errors import StoreError
from apple_server.storage.files import sync_folder, write_durably

FORMAT = b"APL1"
NONCE = bytes(12)  # a key encrypts one message, so the nonce need not vary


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
            raise StoreError(f"Blob {sealed.id} in {self.folder} is damaged.") from None

    def put(self, blob_id: str, stored: bytes) -> None:
        path = self._path(blob_id)
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            sync_folder(self.folder)
        write_durably(path, stored)
        sync_folder(path.parent)

    def stored(self, blob_id: str) -> bytes:
        """As it lies on the disk, encrypted."""
        try:
            return self._path(blob_id).read_bytes()
        except FileNotFoundError:
            raise BlobGoneError(f"Blob {blob_id} is missing from {self.folder}.") from None

    def has(self, blob_id: str) -> bool:
        return self._path(blob_id).exists()

    def delete(self, blob_id: str) -> None:
        self._path(blob_id).unlink(missing_ok=True)

    def written_by(self, writer: str) -> list[str]:
        return [path.name for path in (self.folder / writer[:2]).glob(f"{writer}-*")]

    def written_before(self, timestamp: float) -> list[str]:
        found = []
        for path in self.folder.glob("*/*-*"):
            try:
                if path.stat().st_mtime < timestamp:
                    found.append(path.name)
            except FileNotFoundError:
                continue
        return found

    def _path(self, blob_id: str) -> Path:
        return self.folder / blob_id[:2] / blob_id


def new_writer() -> str:
    return secrets.token_hex(8)
