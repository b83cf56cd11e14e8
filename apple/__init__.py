"""The APPLE library: data, placement, the planner, stages and models.

The SDK imports this package, so `load` and `encoder` bring in what they need when they are called.
"""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from apple.offline.models import Encoder, Predictor


def load(file: str | PathLike[str]) -> "Predictor":
    """The model in a file that `apple download` wrote. It predicts with no registry."""
    from apple.offline.opening import open_download

    return open_download(file)


def encoder(file: str | PathLike[str]) -> "Encoder":
    """What turns rows and files into the inputs of a file that `apple export` wrote."""
    from apple.offline.opening import open_export

    return open_export(file)
