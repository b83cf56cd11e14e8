"""Files that survive a power cut once they are written."""

import os
from collections.abc import Mapping
from pathlib import Path


def write_durably(path: Path, content: bytes) -> None:
    """A new file, readable by its owner alone. Its name is safe after `sync_folder`."""
    write_all_durably({path: content})


def write_all_durably(files: Mapping[Path, bytes]) -> None:
    """All are written before any is synced, so that the file system commits them together."""
    for path, content in files.items():
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
    for path in files:
        _sync(path)


def sync_folder(folder: Path) -> None:
    _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
