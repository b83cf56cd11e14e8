"""PNG, JPEG and their kin, in a folder or zip with a folder for each class."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from apple.data.cells import Cells, Places
from apple.data.files import Bundle, File, first_bytes, opened
from apple.data.images.image_set import ImageSet, Pixels, Shape, batch_size, fitted, is_grey
from apple.errors import DataError, LimitError

# Pillow reads many more, some of them by running other programs.
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIX = re.compile(r"\.(png|jpe?g|bmp|gif|tiff?|webp|p[bgp]m|heic|avif)", re.IGNORECASE)
_MAGIC = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)


def recognises(file: File) -> bool:
    """The suffix counts too, so that a damaged picture is an error and not a file to skip."""
    return bool(_SUFFIX.fullmatch(file.path.suffix) or _MAGIC.match(first_bytes(file)))


def open_sets(bundles: Sequence[Bundle]) -> list[ImageSet]:
    return [_image_set(bundle) for bundle in bundles]


def _image_set(bundle: Bundle) -> ImageSet:
    files = bundle.files

    def own_shape() -> Shape:
        height, width, _ = _decode(files[0]).shape
        return height, width, 1 if all(is_grey(_decode(file)) for file in files) else 3

    def pixels(shape: Shape) -> Iterator[Pixels]:
        size = batch_size(shape)
        for start in range(0, len(files), size):
            batch = files[start : start + size]
            yield np.concatenate([fitted(file.name, _decode(file)[None], shape) for file in batch])

    def labels() -> Cells:
        depth = max(3, *(len(file.path.parts) for file in files))
        for file in files:
            if len(file.path.parts) < depth:
                raise DataError(
                    f"{file.name}: the image is not in the folder of a class. Put each image in "
                    "a folder named after its class, with those folders side by side."
                )
        places = Places(bundle.name, range(1, len(files) + 1), "image")
        return Cells.of("folder", places, (file.path.parent.name for file in files))

    paths = [file.path.as_posix() for file in files]
    return ImageSet(bundle.name, bundle.name, own_shape, pixels, labels, paths)


def _decode(file: File) -> Pixels:
    """Height x width x channels, upright, with white behind whatever is transparent."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with opened(file) as stream:
        try:
            header = Image.open(stream, formats=_DECODERS)
            file.limits.check_image(file.name, (header.height, header.width))
            file.unpacks("pixels", header.height * header.width * len(header.getbands()))
            picture = ImageOps.exif_transpose(header)
        except UnidentifiedImageError:
            raise DataError(
                f"{file.name}: this is not an image in a known format. "
                "Save it as PNG or JPEG, or remove it."
            ) from None
        except Image.DecompressionBombError:
            what = f"{file.name}: the image has too many pixel values"
            raise LimitError(file.limits.refusal("image_values", what, "Scale it down")) from None
        except (SyntaxError, TypeError) as error:
            raise ValueError(error) from error
        if picture.mode.startswith("I;16"):
            return np.atleast_3d(np.asarray(np.asarray(picture) >> 8, np.uint8))
        if picture.mode in ("I", "F"):
            raise DataError(f"{file.name}: the image has 32-bit pixels. Save it with 8 or 16 bits.")
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        picture = picture.convert("L" if picture.mode in ("1", "L") else "RGB")
        return np.atleast_3d(np.asarray(picture, np.uint8))
