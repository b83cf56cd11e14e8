"""A stream under a passphrase: scrypt, then AES-256-GCM in chunks.

Each chunk's nonce holds its position and whether it is the last, so none can be dropped or moved.
"""

import hmac
import secrets
import struct
import unicodedata
import zlib
from collections.abc import Generator, Iterable, Iterator
from itertools import count
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from apple.errors import AppleError

MAGIC, FORMAT = b"APPLE backup\n", 1
COST, HIGHEST_COST = 17, 20
"""The binary logarithm of scrypt's N. 17 takes 128 MiB."""
CHUNK_BYTES, TAG_BYTES = 1 << 18, 16
# The checksum tells a damaged header from a wrong passphrase.
HEADER = struct.Struct(f">{len(MAGIC)}sBB16s16s")
CHECKSUM = struct.Struct(">I")


class UnreadableBackupError(AppleError):
    pass


def encrypt(pieces: Iterable[bytes], passphrase: str) -> Generator[bytes]:
    salt = secrets.token_bytes(16)
    cipher, proof = _derive(passphrase, salt, COST)
    header = HEADER.pack(MAGIC, FORMAT, COST, salt, proof)
    yield header + CHECKSUM.pack(zlib.crc32(header))
    positions, waiting = count(), bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) >= CHUNK_BYTES:
            yield cipher.encrypt(_nonce(next(positions), False), waiting[:CHUNK_BYTES], header)
            del waiting[:CHUNK_BYTES]
    yield cipher.encrypt(_nonce(next(positions), True), waiting, header)


def decrypt(file: BinaryIO, passphrase: str) -> Iterator[bytes]:
    """Checks the passphrase at once, and each chunk as it is read."""
    header, checksum = file.read(HEADER.size), file.read(CHECKSUM.size)
    if not header.startswith(MAGIC):
        raise UnreadableBackupError(f"{file.name} is no backup. `apple backup` writes one.")
    if len(header) > len(MAGIC) and header[len(MAGIC)] > FORMAT:
        raise UnreadableBackupError(
            f"{file.name} has format {header[len(MAGIC)]}, and this release of APPLE reads up to "
            f"{FORMAT}. Upgrade APPLE."
        )
    if checksum != CHECKSUM.pack(zlib.crc32(header)):
        raise _damaged(file)
    _, _, cost, salt, proof = HEADER.unpack(header)
    if not 0 < cost <= HIGHEST_COST:
        raise _damaged(file)
    cipher, expected = _derive(passphrase, salt, cost)
    if not hmac.compare_digest(proof, expected):
        raise UnreadableBackupError(
            f"The passphrase does not open {file.name}. Give the one that it was made with."
        )
    return _chunks(file, cipher, header)


def _chunks(file: BinaryIO, cipher: AESGCM, header: bytes) -> Iterator[bytes]:
    for position in count():
        chunk = file.read(CHUNK_BYTES + TAG_BYTES)
        last = len(chunk) < CHUNK_BYTES + TAG_BYTES
        try:
            yield cipher.decrypt(_nonce(position, last), chunk, header)
        except InvalidTag:
            raise _damaged(file) from None
        if last:
            return


def _derive(passphrase: str, salt: bytes, cost: int) -> tuple[AESGCM, bytes]:
    # Keyboards differ in how they compose an accented letter.
    typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
    derived = Scrypt(salt, length=48, n=1 << cost, r=8, p=1).derive(typed)
    return AESGCM(derived[:32]), derived[32:]


def _nonce(position: int, last: bool) -> bytes:
    return position.to_bytes(11) + bytes([last])


def _damaged(file: BinaryIO) -> UnreadableBackupError:
    return UnreadableBackupError(f"{file.name} is damaged or cut short. Use another copy of it.")
