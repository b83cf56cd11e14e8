"""The blocks of an upload, while it waits to be admitted. Their indexes are kept out of memory."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple_server.storage.blobs import Sealed
from apple_server.storage.spool import Extent, Spool
from apple_server.tasks.intake import Arrival

KEYS_AT_ONCE = 1 << 22

Keys = NDArray[np.int64]


class Arrivals:
    """It can be gone through again and again, for as long as its spool is open."""

    def __init__(self, spool: Spool) -> None:
        self._sources: dict[str, None] = {}
        self._spool, self._rows = spool, 0
        self._waiting: list[tuple[Sealed, list[str], Extent]] = []

    def append(self, arrival: Arrival) -> None:
        index, sink = arrival.index, pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, index.schema) as stream:
            stream.write_table(index)
        self._spool.write(sink.getvalue().to_pybytes())
        self._waiting.append((arrival.blob, arrival.classes, self._spool.end_file()))
        self._sources.update(dict.fromkeys(index["source"].unique().to_pylist()))
        self._rows += len(index)

    @property
    def sources(self) -> list[str]:
        """In the order in which they came."""
        return list(self._sources)

    def __iter__(self) -> Iterator[Arrival]:
        for blob, classes, extent in self._waiting:
            with extent.open() as file:
                index = pa.ipc.open_stream(file.read()).read_all()
            yield Arrival(blob, classes, index)

    def repeated(self) -> set[int]:
        """The `keys_of` that occur more than once. A large upload is searched a share at a time."""
        shares, found = math.ceil(self._rows / KEYS_AT_ONCE), set()
        for share in range(shares):
            keys = np.concatenate([own[own % shares == share] for own in map(keys_of, self)])
            keys.sort()
            found.update(keys[1:][keys[1:] == keys[:-1]].tolist())
        return found


def keys_of(arrival: Arrival) -> Keys:
    """Rows of one source and id have the same key. Others may too, rarely."""
    sources, ids = (arrival.index[name].combine_chunks() for name in ("source", "id"))
    named = np.array([hash(name) for name in sources.dictionary.to_pylist()], np.int64)
    words = np.frombuffer(ids.buffers()[1], np.int64, 2 * len(ids), 16 * ids.offset)
    return np.asarray(words[::2] ^ named[np.asarray(sources.indices)])
