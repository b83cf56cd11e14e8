"""A record's features, from the column that caches them or from the backbone.

The column lies in the record's own row, so whatever destroys the row destroys its features.
"""

import hashlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.backbones.choice import pinned
from apple.data.schema import Schema
from apple.recipe import Device, Recipe

PREFIX = "features."


def of(
    rows: pa.Table, recipe: Recipe, schema: Schema, device: Device = "cpu"
) -> NDArray[np.float32]:
    """[rows, width], each row with a mean square of 1 and the same bits in any company."""
    features_ND = np.empty((len(rows), width(recipe, schema)), np.float32)
    lacking_N = np.ones(len(rows), np.bool_)
    if len(rows) and (name := column(recipe, schema, device)) in rows.column_names:
        cached = rows[name].combine_chunks()
        count, start = features_ND.size, cached.offset * cached.type.byte_width
        features_ND.ravel()[:] = np.frombuffer(cached.buffers()[1], "<f4", count, start)
        lacking_N = np.asarray(cached.is_null())
    if lacking_N.any():
        from apple.backbones.computing import compute  # here, so that planning loads no torch

        features_ND[lacking_N] = compute(rows.filter(lacking_N), recipe, schema, device)
    return features_ND


def reads_features(recipe: Recipe) -> bool:
    """Adapters change what the backbone computes, so there is nothing to cache for them."""
    return recipe.backbone is not None and not recipe.rank


def width(recipe: Recipe, schema: Schema) -> int:
    return pinned(recipe).width or 0


def fingerprint(recipe: Recipe, schema: Schema, device: Device) -> str:
    """All that can change the features' bits and is not in the recipe. It opens no backbone."""
    from apple.backbones.computing import machine

    return machine(device)


def column(recipe: Recipe, schema: Schema, device: Device) -> str:
    """The name under which rows carry these features."""
    machine = hashlib.sha256(fingerprint(recipe, schema, device).encode()).hexdigest()
    return f"{_family(recipe)}{machine[:16]}"


def as_column(features_ND: NDArray[np.float32]) -> pa.Array:
    content = pa.py_buffer(features_ND.astype("<f4").tobytes())
    kind = pa.binary(4 * features_ND.shape[1])
    return pa.Array.from_buffers(kind, len(features_ND), [None, content])


def cached_columns(rows: pa.Table) -> list[str]:
    return [name for name in rows.column_names if name.startswith(PREFIX)]


def uncached(rows: pa.Table) -> pa.Table:
    return rows.drop_columns(cached_columns(rows))


def from_any_device(rows: pa.Table, recipe: Recipe, schema: Schema) -> pa.Table:
    """Lets the CPU score rows on the features that a GPU has cached. Never for training."""
    cached = cached_columns(rows) if reads_features(recipe) else []
    alike = sorted(name for name in cached if name.startswith(_family(recipe)))
    if not alike or (own := column(recipe, schema, "cpu")) in alike:
        return rows
    return rows.append_column(own, rows[alike[0]])


def _family(recipe: Recipe) -> str:
    return f"{PREFIX}{pinned(recipe).digest}.{recipe.resolution}."
