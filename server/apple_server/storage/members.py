"""Sets of records, as sorted arrays of their numbers. A number is a counter, and says nothing."""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Members = NDArray[np.uint32]


def members_of(numbers: Iterable[int]) -> Members:
    return _distinct(np.fromiter(numbers, np.uint32))


def union(sets: Iterable[Members]) -> Members:
    return _distinct(np.concatenate([np.empty(0, np.uint32), *sets]))


def _distinct(numbers: Members) -> Members:
    """`np.unique` hashes, which is many times slower on numbers that are nearly in order."""
    numbers.sort()
    return numbers[np.diff(numbers, prepend=-1) > 0]


def pack(members: Members) -> bytes:
    """As steps, compressed. Each change to a row rewrites all of it, and most steps are alike."""
    return zlib.compress(np.diff(members, prepend=np.uint32(0)).astype("<u4").tobytes(), 1)


def unpack(stored: bytes) -> Members:
    return np.frombuffer(stored and zlib.decompress(stored), "<u4").cumsum(dtype=np.uint32)


def within(members: Members, others: Members) -> NDArray[np.bool_]:
    """For each member, whether it is one of the others."""
    if not len(others):
        return np.zeros(len(members), np.bool_)
    found: NDArray[np.bool_] = others.take(others.searchsorted(members), mode="clip") == members
    return found


def less(members: Members, others: Members) -> Members:
    return members[np.isin(members, others, assume_unique=True, invert=True)]


def overlap(one: Members, other: Members) -> bool:
    return bool(within(*sorted((one, other), key=len)).any())
