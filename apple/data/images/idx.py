"""IDX, the format of MNIST: one file of images and one of labels, told apart by their headers."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data.cells import Cells, Places
from apple.data.files import Bundle, File, first_bytes, opened
from apple.data.images.image_set import ImageSet, Pixels, Shape, batch_size, fitted, shape_of
from apple.data.rows import BATCH_ROWS
from apple.data.wording import listed
from apple.errors import DataError

_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def recognises(file: File) -> bool:
    start = first_bytes(file)
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _TYPES and 1 <= start[3] <= 4


@dataclass(frozen=True)
class _Array:
    source: str
    file: File
    dtype: np.dtype[np.generic]
    count: int
    item: tuple[int, ...]

    @classmethod
    def of(cls, source: str, file: File) -> "_Array":
        with opened(file) as stream:
            _, _, code, rank = stream.read(4)
            count, *item = struct.unpack(f">{rank}I", _read(stream, 4 * rank))
        return cls(source, file, np.dtype(_TYPES[code]), count, tuple(item))

    @property
    def stem(self) -> str:
        """What the names of an images file and its labels file have in common."""
        return re.sub(r"images?|labels?|idx\d?|ubyte|gz|[\W_]", "", self.file.name.lower())

    def batches(self, size: int) -> Iterator[NDArray[np.generic]]:
        with opened(self.file) as stream:
            _read(stream, 8 + 4 * len(self.item))
            for start in range(0, self.count, size):
                shape = (min(size, self.count - start), *self.item)
                content = _read(stream, math.prod(shape) * self.dtype.itemsize)
                yield np.frombuffer(content, self.dtype).reshape(shape)
            # Reading to the end also makes gzip check its sum.
            if stream.read(1):
                raise ValueError("it holds more than its header says")


def _read(stream: BinaryIO, size: int) -> bytes:
    """In pieces, since a damaged header may ask for more than there is memory."""
    content = bytearray()
    while len(content) < size:
        if not (piece := stream.read(min(size - len(content), 1 << 24))):
            raise EOFError("it holds less than its header says")
        content += piece
    return bytes(content)


def open_sets(bundles: Sequence[Bundle]) -> list[ImageSet]:
    arrays = [_Array.of(bundle.name, file) for bundle in bundles for file in bundle.files]
    images = [array for array in arrays if array.item]
    labels = [array for array in arrays if not array.item]
    partners = [_partner(array, images, labels) for array in images]
    if lonely := [array.file.name for array in labels if partners.count(array) != 1]:
        raise DataError(
            f"Cannot tell which IDX images the labels in {listed(lonely)} belong to. "
            "Pass one images file and its labels file at a time."
        )
    return [_image_set(*pair) for pair in zip(images, partners, strict=True)]


def _partner(array: _Array, images: list[_Array], labels: list[_Array]) -> _Array | None:
    if len(images) == len(labels) == 1:
        return labels[0]
    by_name = [other for other in labels if other.stem == array.stem]
    candidates = by_name or [other for other in labels if other.count == array.count]
    return candidates[0] if len(candidates) == 1 else None


def _image_set(images: _Array, labels: _Array | None) -> ImageSet:
    name = images.file.name
    own_shape = shape_of(name, images.item)
    images.file.limits.check_image(name, own_shape)
    if not images.count:
        raise DataError(f"{name}: the file holds no images.")
    if labels and labels.count != images.count:
        raise DataError(
            f"{name} holds {images.count:,} images, but {labels.file.name} holds "
            f"{labels.count:,} labels. Pass the two files that belong together."
        )

    def pixels(shape: Shape) -> Iterator[Pixels]:
        return (fitted(name, batch, shape) for batch in images.batches(batch_size(own_shape)))

    def label_cells() -> Cells:
        if labels is None:
            raise DataError(f"{name}: these images have no labels. Pass their IDX labels file too.")
        values = np.concatenate(list(labels.batches(BATCH_ROWS))).astype(np.float64)
        places = Places(labels.file.name, range(1, labels.count + 1), "image")
        return Cells.of_arrow("label", places, pa.array(values))

    return ImageSet(images.source, name, lambda: own_shape, pixels, label_cells)
