"""Uploaded bytes: opening them, unpacking them, and saying which of them are damaged."""

import io
import lzma
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast

import pyarrow as pa

from apple.data.options import Note
from apple.data.unpacking import Allowance, gunzipped
from apple.data.wording import listed
from apple.errors import DataError
from apple.limits import Limits, spelt_size

TOO_MANY_FILES = "The upload has too many files", "Send it in parts"

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}

# What decoders raise when their input is not what it claims to be.
_DAMAGE = (
    ArithmeticError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    lzma.LZMAError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class File:
    """A name and a way to the bytes. There is no path, as uploads are never on disk in clear."""

    name: str
    open: Callable[[], BinaryIO]
    """Returns a fresh, seekable stream."""
    allowance: Allowance = field(default_factory=Allowance, compare=False, repr=False)

    @classmethod
    def at(cls, path: Path) -> "File":
        return cls(path.name, partial(_open_path, path))

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name.replace("\\", "/"))

    @property
    def limits(self) -> Limits:
        return self.allowance.limits

    def unpacks(self, layer: str, size: int) -> None:
        """Counts towards the limits of its upload, and raises past them."""
        self.allowance.unpack(self.name, (self.open, layer), size)

    def loads(self, size: int, remedy: str) -> None:
        """Raises if that is too much to have in memory at once."""
        what = f"{self.name}: it would take {spelt_size(size)} of memory or more"
        self.limits.check("loaded_bytes", size, what, remedy)


@dataclass(frozen=True)
class Bundle:
    """One thing that the user named: a file, a folder or a zip. Its name is the default source."""

    name: str
    files: Sequence[File]
    """Those of a folder or a zip have names that begin with its name."""


def _open_path(path: Path) -> BinaryIO:
    return path.open("rb")


@contextmanager
def opened(file: File) -> Iterator[BinaryIO]:
    """The file's content, out of gzip if need be. Damage met while reading is a DataError."""
    try:
        with file.open() as stream:
            is_gzip = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield gunzipped(stream, partial(file.unpacks, "gzip")) if is_gzip else stream
    except _DAMAGE as error:
        raise damaged(file, error) from error


def damaged(file: File, error: BaseException) -> DataError:
    cause = str(error).rstrip(".") or type(error).__name__
    return DataError(
        f"{file.name}: the file is damaged or cut short ({cause}). Save or copy it again."
    )


def first_bytes(file: File) -> bytes:
    with opened(file) as stream:
        return stream.read(512)


def zip_members(file: File) -> list[str]:
    """The names inside a zip, which workbooks and .npz files also are. Empty for other files."""
    with opened(file) as stream:
        if stream.read(4) not in (b"PK\x03\x04", b"PK\x05\x06"):
            return []
        return zipfile.ZipFile(stream).namelist()


def loaded_zip(file: File, stream: BinaryIO, remedy: str) -> zipfile.ZipFile:
    """A zip whose members are all about to be loaded."""
    archive = zipfile.ZipFile(stream)
    file.loads(_counted(file, archive), remedy)
    return archive


def _counted(file: File, archive: zipfile.ZipFile) -> int:
    """`zipfile` gives no more of a member than the directory says."""
    size = sum(member.file_size for member in archive.infolist())
    file.unpacks("zip", size)
    return size


@contextmanager
def bundled(
    files: Sequence[File], is_archive: Callable[[File], bool], note: Note
) -> Iterator[list[Bundle]]:
    """Group files by the folder that they came in, and look inside zips."""
    with ExitStack() as archives:
        bundles: list[Bundle] = []
        folders: dict[str, list[File]] = defaultdict(list)
        for file in _as_one_upload(files):
            top, *below = file.path.parts or ("",)
            if below and top not in ("/", ".."):
                folders[top].append(file)
            elif is_archive(file):
                bundles.append(_folder(file.path.name, _members(file, archives), note))
            else:
                bundles.append(Bundle(file.path.name, [file]))
        bundles += [_folder(name, members, note) for name, members in folders.items()]
        if not bundles:
            raise DataError("There is no file to read.")
        count = sum(len(bundle.files) for bundle in bundles)
        files[0].limits.check("upload_files", count, *TOO_MANY_FILES)
        yield bundles


def _as_one_upload(files: Sequence[File]) -> list[File]:
    if not files:
        return []
    shared = Allowance(files[0].limits, lambda: sum(map(_packed_size, files)))
    return [replace(file, allowance=shared) for file in files]


def _packed_size(file: File) -> int:
    with file.open() as stream:
        return stream.seek(0, io.SEEK_END)


def _members(file: File, archives: ExitStack) -> list[File]:
    # One ZipFile serves all members: opening it reads the whole directory.
    archive = zipfile.ZipFile(archives.enter_context(opened(file)))
    _counted(file, archive)
    return [
        File(
            f"{file.path.name}/{_name_of(member)}",
            cast(Callable[[], BinaryIO], partial(archive.open, member)),
            file.allowance,
        )
        for member in archive.infolist()
        if not member.filename.endswith(("/", "\\"))
    ]


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and `zipfile` then takes them for cp437."""
    with suppress(UnicodeError):
        return member.filename.encode("cp437").decode()
    return member.filename


def _folder(name: str, files: Sequence[File], note: Note) -> Bundle:
    if clutter := [file.name for file in files if _is_clutter(file)]:
        note(f"{name}: skipped hidden and system files: {listed(clutter, 3)}")
    kept = sorted((file for file in files if not _is_clutter(file)), key=lambda file: file.name)
    if not kept:
        raise DataError(f"{name}: there is no file in it to read.")
    return Bundle(name, kept)


def _is_clutter(file: File) -> bool:
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in file.path.parts[1:])
