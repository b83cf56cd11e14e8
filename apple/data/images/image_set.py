"""What every image format gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from apple.data.cells import Cells
from apple.data.rows import BATCH_ROWS
from apple.errors import DataError

Shape = tuple[int, int, int]
"""Height, width and channels."""
Pixels = NDArray[np.uint8]

_BATCH_BYTES = 32 << 20


@dataclass(frozen=True)
class ImageSet:
    name: str
    """The default source."""
    file: str
    shape: Callable[[], Shape]
    """The shape that suits these images, for a proposed schema."""
    pixels: Callable[[Shape], Iterator[Pixels]]
    """The images in order, as batches of N x height x width x channels."""
    labels: Callable[[], Cells]
    """One for each image. Raises if the images came without."""
    paths: Sequence[str] = ()
    """Where each image is a file of its own, the names of those files."""


def batch_size(shape: Shape) -> int:
    return max(1, min(BATCH_ROWS, _BATCH_BYTES // (shape[0] * shape[1] * shape[2])))


def shape_of(place: str, dimensions: Sequence[int]) -> Shape:
    """The shape of one image that is stored as an array with these dimensions."""
    match tuple(dimensions):
        case (height, width) if height and width:
            return height, width, 1
        case (height, width, 1 | 3 as channels) | (1 | 3 as channels, height, width) if (
            height and width
        ):
            return height, width, channels
    raise DataError(
        f"{place}: an array of {_spelt(dimensions) or 'one value'} is not an image. "
        "An image is height x width, or height x width x 1 or 3 channels."
    )


def fitted(place: str, images: NDArray[np.generic], shape: Shape) -> Pixels:
    """A batch of arrays as the pixels of a dataset with this shape."""
    if images.shape[1:] == (shape[0] * shape[1] * shape[2],):
        images = images.reshape(-1, *shape)
    own = shape_of(place, images.shape[1:])
    if images.ndim == 4 and images.shape[1:] != own:
        images = np.moveaxis(images, 1, -1)
    pixels = _as_bytes(place, images).reshape(-1, *own)
    if own[:2] != shape[:2]:
        raise DataError(
            f"{place}: the image is {_spelt(own[:2])} (height x width), but those of the dataset "
            f"are {_spelt(shape[:2])}. Resize it."
        )
    if own[2] > shape[2] and not is_grey(pixels):
        raise DataError(
            f"{place}: the image is in colour, but those of the dataset are grey. Convert it."
        )
    return np.broadcast_to(pixels[..., : shape[2]], (len(pixels), *shape))


def is_grey(pixels: Pixels) -> bool:
    return bool((pixels == pixels[..., :1]).all())


def _as_bytes(place: str, images: NDArray[np.generic]) -> Pixels:
    if images.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            pixels = images.astype(np.uint8, copy=False)
        if np.array_equal(pixels, images):
            return pixels
    raise DataError(
        f"{place}: pixels must be whole numbers from 0 to 255. "
        "If these run from 0 to 1, multiply them by 255 and round."
    )


def _spelt(dimensions: Sequence[int]) -> str:
    return " x ".join(map(str, dimensions))
