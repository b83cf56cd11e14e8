"""Local files on their way to the registry and back."""

import os
import secrets
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from apple.errors import AppleError, DataError

StrPath = str | os.PathLike[str]

_CHUNK_BYTES = 256 * 1024


class Upload:
    """A file that is open only while it is being sent, so that a folder may hold any number."""

    def __init__(self, name: str, path: Path) -> None:
        # A name that the file system holds in another encoding cannot be sent as it is.
        self.name = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        self.path = path
        self._chunks = self._stream()

    def read(self, _size: int = -1, /) -> bytes:
        return next(self._chunks, b"")

    def size(self) -> int | None:
        """None for a pipe, which also cannot be sent twice."""
        return self.path.stat().st_size if self.path.is_file() else None

    def rewind(self) -> None:
        self.close()
        self._chunks = self._stream()

    def close(self) -> None:
        self._chunks.close()

    def _stream(self) -> Generator[bytes]:
        try:
            with self.path.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
        except OSError as error:
            raise unreadable(self.path, error) from None


def unreadable(path: Path, error: OSError) -> DataError:
    return DataError(f"{path} cannot be read: {error.strerror}.")


def uploads(paths: Iterable[StrPath]) -> list[Upload]:
    """A file goes by its name, and a folder's files by their paths from the folder's parent."""
    found: list[Upload] = []
    for path in (Path(path).expanduser() for path in paths):
        try:
            found += _folder(path) if path.is_dir() else [_file(path)]
        except OSError as error:
            raise unreadable(Path(error.filename or path), error) from None
    if not found:
        raise DataError("Name at least one file or folder.")
    return found


def _file(path: Path) -> Upload:
    path.stat()  # A misspelt name should fail before the files ahead of it are sent.
    return Upload(path.name, path)


def _folder(path: Path) -> list[Upload]:
    name = path.resolve().name if path.name in ("", "..") else path.name
    found = [Upload(f"{name}/{file.relative_to(path).as_posix()}", file) for file in _walk(path)]
    if not found:
        raise DataError(f"The folder {path} holds no files.")
    return found


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, which is how large sets are often put together, but never in a circle."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry, (*above, real))
        else:
            yield entry


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    """The file appears complete or not at all, and a failure leaves an older one as it was."""
    target = path.resolve()
    partial = target.parent / f".apple-{secrets.token_hex(8)}.partial"
    try:
        if target.exists() and not target.is_file():
            raise AppleError(f"{path} is not a file. Name the file to write.")
        file = partial.open("xb")
        try:
            with file:
                yield file
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise AppleError(f"{path} cannot be written: {error.strerror}.") from None
