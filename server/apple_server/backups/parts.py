"""What is inside a backup: a run of parts, each with a kind, a name and its bytes."""

import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

_HEAD = struct.Struct(">BHQ")


class Kind(IntEnum):
    BLOB = 1
    KEY = 2
    SECRET = 3
    DEFINITION = 4
    """The statement that makes a table or an index."""
    ROWS = 5
    BACKUP = 6
    """Its own row, which its copy of the database is too early to have."""


class Part(NamedTuple):
    kind: Kind
    name: str
    content: bytes

    def pack(self) -> bytes:
        name = self.name.encode()
        return _HEAD.pack(self.kind, len(name), len(self.content)) + name + self.content


def unpack(chunks: Iterable[bytes]) -> Iterator[Part]:
    waiting = bytearray()
    for chunk in chunks:
        waiting += chunk
        while len(waiting) >= _HEAD.size:
            kind, name_length, length = _HEAD.unpack_from(waiting)
            start = _HEAD.size + name_length
            if len(waiting) < start + length:
                break
            name, content = waiting[_HEAD.size : start].decode(), waiting[start : start + length]
            del waiting[: start + length]
            yield Part(Kind(kind), name, bytes(content))
