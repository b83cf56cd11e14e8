"""The machine's C compiler, and a cache of the libraries that it has made."""

import ctypes
import hashlib
import logging
import os
import platform
import shlex
import stat
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

# The compiler may neither fuse nor reorder arithmetic, so the source alone decides the bits.
OPTIONS = ("-std=gnu11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-shared", "-fPIC")
_LONGEST_SECONDS = 120

_log = logging.getLogger(__name__)


@cache
def digest(source: Path) -> str:
    """Of a file, the headers beside it and the options."""
    texts = [file.read_bytes() for file in (source, *sorted(source.parent.glob("*.h")))]
    return hashlib.sha256(repr((texts, OPTIONS)).encode()).hexdigest()[:16]


@cache
def library(source: Path, options: tuple[str, ...]) -> ctypes.CDLL | None:
    """Compiled once for all of a user's processes. None where there is no way to get it."""
    key = repr((digest(source), options, platform.system(), platform.machine()))
    name = f"{source.stem}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.so"
    try:
        try:
            return _kept(source, options, _cache_folder() / name)
        except (OSError, RuntimeError):  # there is no home, or it is read-only or shared
            with tempfile.TemporaryDirectory() as folder:
                return _kept(source, options, Path(folder, name))
    except (OSError, subprocess.SubprocessError, ValueError) as error:
        said = getattr(error, "stderr", None) or error
        _log.info("%s could not be compiled, so PyTorch does its work: %s", source.name, said)
        return None


def _cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "apple", "kernels")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(f"Others can write to {folder}, and their code must not run here")
    return folder


def _kept(source: Path, options: Sequence[str], path: Path) -> ctypes.CDLL:
    with suppress(OSError):
        return ctypes.CDLL(str(path))
    with FileLock(path.with_suffix(".lock")):
        with suppress(OSError):  # another worker may have made it meanwhile
            return ctypes.CDLL(str(path))
        _compile(source, options, path)
    return ctypes.CDLL(str(path))


def _compile(source: Path, options: Sequence[str], path: Path) -> None:
    # CC may bring options of its own, and no fingerprint would show them.
    compiler = [*shlex.split(os.environ.get("CC") or "cc"), "-fno-fast-math"]
    # A folder of its own, since the compiler of a worker that was killed may still be writing.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        made = Path(folder, path.name)
        command = [*compiler, *OPTIONS, *options, str(source), "-o", str(made), "-lm"]
        subprocess.run(
            command, check=True, capture_output=True, text=True, timeout=_LONGEST_SECONDS
        )
        with made.open("rb") as file:
            os.fsync(file.fileno())
        made.replace(path)
