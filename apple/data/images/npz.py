"""NumPy's .npz, with an array of images and an array of labels. Nothing is unpickled."""

from collections.abc import Iterator, Sequence
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray

from apple.data.cells import Cells, Places
from apple.data.files import Bundle, File, damaged, loaded_zip, opened, zip_members
from apple.data.images.image_set import ImageSet, Pixels, Shape, batch_size, fitted, shape_of
from apple.data.wording import listed, quoted
from apple.errors import DataError

_IMAGE_NAMES = {"images", "x", "data"}
_LABEL_NAMES = {"labels", "y", "label", "target", "targets"}

_Arrays = dict[str, NDArray[np.generic]]


def recognises(file: File) -> bool:
    members = zip_members(file)
    return bool(members) and all(name.endswith(".npy") for name in members)


def open_sets(bundles: Sequence[Bundle]) -> list[ImageSet]:
    return [_image_set(bundle.name, file) for bundle in bundles for file in bundle.files]


def _image_set(source: str, file: File) -> ImageSet:
    arrays = _load(file)
    images = _pick(file, arrays, _IMAGE_NAMES, [n for n, a in arrays.items() if a.ndim >= 3])
    if not images.ndim or not len(images):
        raise DataError(f"{file.name}: the file holds no images.")
    file.limits.check_image(file.name, images.shape[1:])

    def pixels(shape: Shape) -> Iterator[Pixels]:
        size = batch_size(shape)
        for start in range(0, len(images), size):
            yield fitted(file.name, images[start : start + size], shape)

    def labels() -> Cells:
        fitting = [n for n, a in arrays.items() if a.shape in ((len(images),), (len(images), 1))]
        array = _pick(file, arrays, _LABEL_NAMES, fitting)
        if array.shape not in ((len(images),), (len(images), 1)):
            raise DataError(
                f"{file.name}: there are {len(images):,} images, but the labels have the shape "
                f"{array.shape}. Give one class or number for each image."
            )
        with opened(file):
            values = (array if array.dtype.kind in "biu" else array.astype(str)).ravel().tolist()
        return Cells.of("label", Places(file.name, range(1, len(images) + 1), "image"), values)

    return ImageSet(
        source, file.name, lambda: shape_of(file.name, images.shape[1:]), pixels, labels
    )


def _load(file: File) -> _Arrays:
    arrays: _Arrays = {}
    with opened(file) as stream:
        archive = loaded_zip(file, stream, "Save it as several files")
        for member in archive.namelist():
            name = member.removesuffix(".npy")
            try:
                arrays[name] = np.lib.format.read_array(archive.open(member), allow_pickle=False)
            except (MemoryError, SyntaxError, TokenError, TypeError) as error:
                raise damaged(file, error) from error
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise DataError(
                    f"{file.name}: the array {quoted(name)} holds pickled objects, which are "
                    "never loaded. Save it as numbers or as text."
                ) from None
    return arrays


def _pick(file: File, arrays: _Arrays, usual: set[str], fitting: list[str]) -> NDArray[np.generic]:
    """The array with one of the usual names, else the only one of a fitting shape."""
    names = [name for name in arrays if name.lower() in usual] or fitting
    if len(names) != 1:
        raise DataError(
            f"{file.name}: cannot tell the images and their labels among the arrays "
            f"{listed(arrays)}. Save one set a file: numpy.savez(file, images=..., labels=...)."
        )
    return arrays[names[0]]
