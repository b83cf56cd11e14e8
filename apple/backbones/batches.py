"""Batches in which a record's features cannot depend on its company.

A library picks its kernels by a batch's shape, and may sum in another order at another position.
So the size is fixed, and a record's shape and position follow from its own content.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = NDArray[Any]


def apply(
    forward: Callable[[Inputs], NDArray[np.float32]],
    records: Sequence[Inputs],
    size: int,
    width: int,
) -> NDArray[np.float32]:
    """`forward` of each record, through batches of `size`."""
    copies: dict[bytes, list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        copies[hashlib.sha256(record.data).digest()].append(index)

    queues: dict[tuple[int, ...], list[list[list[int]]]]
    queues = defaultdict(lambda: [[] for _ in range(size)])
    for content, equal in copies.items():
        position = int.from_bytes(content[:8], "little") % size
        queues[records[equal[0]].shape][position].append(equal)

    features_ND = np.empty((len(records), width), np.float32)
    for shape, positions in queues.items():
        for batch in zip_longest(*positions):
            seated = [(position, equal) for position, equal in enumerate(batch) if equal]
            inputs = np.zeros((size, *shape), records[0].dtype)
            for position, equal in seated:
                inputs[position] = records[equal[0]]
            features_BD = forward(inputs)
            for position, equal in seated:
                features_ND[equal] = features_BD[position]
    return features_ND
