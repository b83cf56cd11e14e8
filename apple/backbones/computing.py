"""Running a frozen backbone, so that a record always gets the same bits."""

import threading
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from apple import repeatable
from apple.backbones import batches
from apple.backbones.choice import pinned
from apple.backbones.files import require_extra
from apple.backbones.network import Network, TextNetwork, load
from apple.data.rows import pixels
from apple.data.schema import Schema
from apple.recipe import Backbone, Device, Recipe

PROCEDURE = 1
"""Goes up with any change in this folder that changes a feature's bits."""
BATCH: dict[Device, int] = {"cpu": 1, "cuda": 128}

_LOADING = threading.Lock()


def compute(rows: pa.Table, recipe: Recipe, schema: Schema, device: Device) -> NDArray[np.float32]:
    backbone = pinned(recipe)
    network = shared(backbone, recipe.resolution, device)
    if isinstance(network, TextNetwork):
        records: list[Any] = network.tokens.of(rows)
        if BATCH[device] > 1:
            records = list(map(network.tokens.padded, records))
    else:
        records = list(pixels(rows, schema))

    def forward(inputs: batches.Inputs) -> NDArray[np.float32]:
        features_BD: torch.Tensor = network(torch.from_numpy(inputs).to(device))
        return features_BD.cpu().numpy()

    with repeatable.deterministic(), torch.inference_mode(), torch.autocast(device, enabled=False):
        return batches.apply(forward, records, BATCH[device], backbone.width or 0)


def shared(backbone: Backbone, resolution: int, device: Device) -> Network:
    """This process's one copy, which nobody may change. It holds nothing of any record."""
    with _LOADING:
        return _shared(backbone, resolution, device)


@lru_cache(maxsize=4)
def _shared(backbone: Backbone, resolution: int, device: Device) -> Network:
    return load(backbone, resolution).to(device)


def versions() -> list[str]:
    require_extra()
    libraries = [f"{library} {version(library)}" for library in ("transformers", "tokenizers")]
    return [*libraries, f"backbones {PROCEDURE}"]


@cache
def machine(device: Device) -> str:
    """All that can change a feature's bits, besides the backbone and its settings."""
    return "; ".join([*repeatable.fingerprint(device), *versions()])
