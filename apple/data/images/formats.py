"""The image formats. A file is known by its content, since names mislead."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from apple.data.files import Bundle, File
from apple.data.images import idx, npz, pictures
from apple.data.images.image_set import ImageSet
from apple.data.options import Note
from apple.data.wording import listed
from apple.errors import DataError


class Format(NamedTuple):
    recognises: Callable[[File], bool]
    open: Callable[[Sequence[Bundle]], Iterable[ImageSet]]
    """Gets all of an upload's files of this format at once, as one set may span several."""


FORMATS = (
    Format(pictures.recognises, pictures.open_sets),
    Format(idx.recognises, idx.open_sets),
    Format(npz.recognises, npz.open_sets),
)


def recognise(file: File) -> Format | None:
    return next((format for format in FORMATS if format.recognises(file)), None)


def open_sets(bundles: Sequence[Bundle], note: Note) -> list[ImageSet]:
    by_format: dict[Format, list[Bundle]] = defaultdict(list)
    for bundle in bundles:
        files: dict[Format | None, list[File]] = defaultdict(list)
        for file in bundle.files:
            files[recognise(file)].append(file)
        if list(files) == [None]:
            raise DataError(
                f"{bundle.name}: there are no images in it. Images come as a pair of IDX files, "
                "an .npz, or a folder or zip with a folder for each class."
            )
        for format, members in files.items():
            if format:
                by_format[format].append(Bundle(bundle.name, members))
            else:
                names = listed((file.name for file in members), 3)
                note(f"{bundle.name}: skipped files that are not images: {names}")
    return [images for format, own in by_format.items() for images in format.open(own)]
