"""The APPLE library: data, placement, the planner, stages and models.

The SDK imports this package, so its functions bring in what they need when they are called.
"""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from apple.offline.models import Encoder, Predictor
    from apple.protection.sets import Protected


def load(file: str | PathLike[str], gpu: bool = True) -> "Predictor":
    """The model in a file that `apple download` wrote. It predicts with no registry.

    With `gpu`, large batches go to a GPU where there is one that the architecture can use.
    """
    from apple.offline.opening import open_download

    return open_download(file, gpu)


def encoder(file: str | PathLike[str]) -> "Encoder":
    """What turns rows and files into the inputs of a file that `apple export` wrote."""
    from apple.offline.opening import open_export

    return open_export(file)


def protect(
    *files: str | PathLike[str],
    output: str | PathLike[str],
    key: str | PathLike[str],
    strength: float = 0.3,
    map_class: Mapping[str, str] | None = None,
) -> "Protected":
    """Writes an image set with each class blurred its own way. A missing `key` is made."""
    from apple.protection import sets

    *paths, written, secret = (Path(path).expanduser() for path in (*files, output, key))
    return sets.protect(paths, written, secret, strength, map_class or {})
