"""A node gets work only if it runs the same code and reaches the same blobs."""

import hashlib
import platform
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from apple.errors import AppleError
from apple_server.storage.blobs import Blobs, Sealed, new_writer

PACKAGES = "apple", "apple_kernels", "apple_server"
SOURCES = {".py", ".c", ".h", ".cu", ".cuh"}
LIBRARIES = "torch", "numpy", "pyarrow", "pydantic", "lightgbm"


def require_fit(run: Callable[[Any], Any], blobs: Blobs) -> None:
    """`run` gives the one value that a task yields on the node."""
    ours, theirs = _release(), run(release)
    if differing := [part for part in ours if theirs.get(part) != ours[part]]:
        told = "; ".join(f"{part} {theirs.get(part)}, not {ours[part]}" for part in differing)
        raise AppleError(f"It has {told}. Install the same there.")
    writer = new_writer()
    try:
        blobs.open(run(partial(copy_blob, blobs, blobs.seal(b"", writer), writer)))
    except (AppleError, OSError) as error:
        raise AppleError(
            f"It does not share the blobs: {error} Use a bucket in APPLE_BLOB_URL that every node "
            "reaches, or mount the home at the same path there."
        ) from None
    finally:
        blobs.delete_all(blobs.written_by(writer))


def release() -> Iterator[dict[str, str]]:
    yield _release()


def copy_blob(blobs: Blobs, blob: Sealed, writer: str) -> Iterator[Sealed]:
    yield blobs.seal(blobs.open(blob), writer)


@cache
def _release() -> dict[str, str]:
    """By the code itself, since checkouts of one version differ. A build's suffix may differ."""
    code = hashlib.sha256()
    for package in PACKAGES:
        spec = find_spec(package)
        assert spec
        assert spec.origin
        for path in sorted(Path(spec.origin).parent.rglob("*")):
            if path.suffix in SOURCES:
                code.update(path.read_bytes())
    return {
        "APPLE": f"{version('apple-registry')} ({code.hexdigest()[:12]})",
        "Python": ".".join(platform.python_version_tuple()[:2]),
        **{library: version(library).partition("+")[0] for library in LIBRARIES},
    }
