"""Counter-based randomness. Only raw bits are drawn: NumPy keeps those the same for good."""

import hashlib

import numpy as np
from numpy.typing import NDArray


class Stream:
    """The same numbers for the same name, whatever else has been drawn."""

    def __init__(self, *name: int | str) -> None:
        key = hashlib.sha256(repr(name).encode()).digest()[:16]
        self.key = int.from_bytes(key, "little")
        """Of its Philox generator, for a kernel that draws the same words itself."""
        self._bits = np.random.Philox(key=self.key)

    def bits(self, count: int, width: int) -> NDArray[np.int64]:
        """Whole numbers below 2 ** width, which is 63 at most."""
        return (self._bits.random_raw(count) >> np.uint64(64 - width)).astype(np.int64)

    def uniform(self, count: int, bound: float) -> NDArray[np.float32]:
        """Numbers from -bound up to bound."""
        unit = (self._bits.random_raw(count) >> np.uint64(11)) * 2.0**-53
        return np.asarray((2 * unit - 1) * bound, np.float32)

    def permutations(self, size: int, count: int) -> NDArray[np.int32]:
        """`count` shuffles of range(size), one to a row."""
        # With its index in the low bits every draw is distinct, so any sort gives the same order.
        low = np.uint64((1 << size.bit_length()) - 1)
        draws = self._bits.random_raw((count, size)) & ~low | np.arange(size, dtype=np.uint64)
        draws.sort(axis=1)
        return (draws & low).astype(np.int32)

    def cycle(self, size: int, length: int) -> NDArray[np.int32]:
        """`length` draws from range(size), in which none returns before all have had their turn."""
        return self.permutations(size, -(-length // size)).ravel()[:length]
