"""Where an upload waits to be read: on disk, under a key that is never written anywhere.

A crash therefore leaves nothing readable, and no forget has to find these files.
"""

import io
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

AES_BLOCK = 16


def _keystream(key: bytes, position: int) -> CipherContext:
    """Counter mode, because zips and Parquet files are read from their end."""
    block, skipped = divmod(position, AES_BLOCK)
    context = Cipher(algorithms.AES(key), modes.CTR(block.to_bytes(AES_BLOCK))).encryptor()
    context.update(bytes(skipped))
    return context


@dataclass(frozen=True)
class Extent:
    """One file of an upload."""

    path: Path
    key: bytes = field(repr=False)
    start: int
    end: int

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Decrypted(self), 1 << 16)


class Spool:
    """All the files of one upload, end to end."""

    def __init__(self, path: Path) -> None:
        self._path, self._key = path, secrets.token_bytes(32)
        path.parent.mkdir(exist_ok=True)
        self._file, self._cipher = path.open("xb"), _keystream(self._key, 0)
        self._start = 0

    def write(self, content: bytes) -> None:
        self._file.write(self._cipher.update(content))

    def end_file(self) -> Extent:
        self._file.flush()
        extent = Extent(self._path, self._key, self._start, self._file.tell())
        self._start = extent.end
        return extent

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


class _Decrypted(io.RawIOBase):
    def __init__(self, extent: Extent) -> None:
        self._extent, self._position = extent, 0
        self._file = extent.path.open("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._extent.end - self._extent.start)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view, start = memoryview(buffer).cast("B"), self._extent.start + self._position
        self._file.seek(start)
        stored = self._file.read(max(0, min(len(view), self._extent.end - start)))
        view[: len(stored)] = _keystream(self._extent.key, start).update(stored)
        self._position += len(stored)
        return len(stored)

    def close(self) -> None:
        self._file.close()
        super().close()
