"""The veil: one key, kept in the key store, over the names and figures in the database.

PostgreSQL keeps what was deleted in dead tuples, its write-ahead log, archives and replicas, and no
client can reach all of those. So an erasure puts what remains under a new veil, and destroys the
old one.
"""

import secrets
from dataclasses import dataclass
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from apple_server.errors import StoreError
from apple_server.storage.files import sync_folder, write_durably
from apple_server.storage.keys import VEIL, Keys, shred

NAME_BYTES = 8
PADDED_TO = 32


class VeilGoneError(StoreError):
    pass


@dataclass(frozen=True)
class Veil:
    name: bytes
    cipher: AESSIV

    def cover(self, content: bytes) -> bytes:
        """Equal contents stay equal, which indexes need. Their lengths are rounded up."""
        padded = content + b"\x80" + bytes(-(len(content) + 1) % PADDED_TO)
        return self.name + self.cipher.encrypt(padded, None)


class Veils:
    def __init__(self, keys: Keys, database: str) -> None:
        self._folder, self._database = keys.folder, database
        # One, so that the next transaction takes a destroyed key out of this process too.
        self.named = lru_cache(1)(self._read)

    def make(self) -> Veil:
        name, key = secrets.token_bytes(NAME_BYTES), AESSIV.generate_key(512)
        write_durably(self._folder / f"{VEIL}{name.hex()}", key)
        sync_folder(self._folder)
        return Veil(name, AESSIV(key))

    def lift(self, stored: bytes) -> bytes:
        try:
            padded = self.named(stored[:NAME_BYTES]).cipher.decrypt(stored[NAME_BYTES:], None)
        except InvalidTag:
            raise StoreError(f"A row of {self._database} is damaged.") from None
        return padded[: padded.rindex(b"\x80")]

    def names(self) -> list[str]:
        return [path.name for path in self._folder.glob(f"{VEIL}*")]

    def destroy(self, names: list[str]) -> None:
        shred(self._folder / name for name in names)

    def _read(self, name: bytes) -> Veil:
        try:
            key = (self._folder / f"{VEIL}{name.hex()}").read_bytes()
        except FileNotFoundError:
            key = b""
        if not any(key):
            raise VeilGoneError(
                f"{self._folder} does not hold the keys of {self._database}. Every machine must "
                "mount that registry's one key store, and name it in APPLE_KEYS. If it is that, "
                "the database is a copy from before an erasure: `apple restore` a backup."
            )
        return Veil(name, AESSIV(key))
