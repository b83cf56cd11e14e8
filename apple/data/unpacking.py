"""Counting what an upload unpacks to, so that a small file cannot fill the memory or the disk."""

import gzip
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO

from apple.limits import MIB, Limits, limits

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

ANY_RATIO_BYTES = 256 * MIB
"""Up to here the ratio is free: a small file of zeros is honest, and harmless."""


@dataclass
class Allowance:
    """Shared by the files of one upload."""

    limits: Limits = field(default_factory=limits)
    packed_bytes: Callable[[], int] | None = None
    _sizes: dict[object, int] = field(default_factory=dict)
    _total: int = 0

    def unpack(self, name: str, layer: object, size: int) -> None:
        """A file is read several times, so each `layer` of it counts once, at its largest."""
        if (more := size - self._sizes.get(layer, 0)) <= 0:
            return
        self._sizes[layer] = size
        self._total += more
        what = f"{name}: the upload unpacks to"
        self.limits.check("unpacked_bytes", self._total, f"{what} too much", "Send it in parts")
        if self._total > ANY_RATIO_BYTES and self._packed:
            ratio, remedy = self._total // self._packed, "Send it in parts, or uncompressed"
            self.limits.check("unpacked_ratio", ratio, f"{what} too many times its size", remedy)

    @cached_property
    def _packed(self) -> int:
        return self.packed_bytes() if self.packed_bytes else 0


class _Gunzipped(io.RawIOBase):
    """A gzip file states no size that could be trusted, so its bytes are counted as they come."""

    def __init__(self, stream: BinaryIO, reached: Callable[[int], None]) -> None:
        self._content, self._reached = gzip.GzipFile(fileobj=stream), reached

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        size = self._content.readinto(memoryview(buffer).cast("B")[:MIB])
        self._reached(self._content.tell())
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self.read(MIB):
            pass
        return self._content.seek(offset, whence)


def gunzipped(stream: BinaryIO, reached: Callable[[int], None]) -> BinaryIO:
    return io.BufferedReader(_Gunzipped(stream, reached))
