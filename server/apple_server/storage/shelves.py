"""Where blobs lie: named bytes, in a folder or in a bucket."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from apple_server.storage.files import sync_folder, write_durably


class Listed(NamedTuple):
    name: str
    size: int
    written_at: float


class Shelf(Protocol):
    """A name is a group, a slash and the rest. A shelf prints as its place."""

    def put(self, name: str, content: bytes) -> None: ...

    def get(self, name: str) -> bytes | None: ...

    def has(self, name: str) -> bool: ...

    def delete(self, names: Sequence[str]) -> None: ...

    def starting(self, start: str) -> Iterator[Listed]:
        """`start` is empty for all, or has a whole group."""


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def put(self, name: str, content: bytes) -> None:
        path = self.path / name
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            sync_folder(self.path)
        write_durably(path, content)
        sync_folder(path.parent)

    def get(self, name: str) -> bytes | None:
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return None

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def delete(self, names: Sequence[str]) -> None:
        for name in names:
            (self.path / name).unlink(missing_ok=True)

    def starting(self, start: str) -> Iterator[Listed]:
        for path in self.path.glob(f"{start or '*/'}*"):
            with suppress(FileNotFoundError):  # a job has destroyed it meanwhile
                status = path.stat()
                yield Listed(f"{path.parent.name}/{path.name}", status.st_size, status.st_mtime)
