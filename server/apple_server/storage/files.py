"""Files that survive a power cut once they are written."""

import os
from pathlib import Path


def write_durably(path: Path, content: bytes) -> None:
    """A new file, readable by its owner alone. Its name is safe after `sync_folder`."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
