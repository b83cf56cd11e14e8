"""The `scattering` architecture: a linear head on wavelet features that saw no data."""

from apple.data.schema import Schema
from apple.models.profile import Profile
from apple.models.scattering.shape import width
from apple.recipe import Recipe, Settings


def _defaults(schema: Schema, named: Settings) -> Settings:
    rate = {"adam": 0.001, "sgd": 0.01}[named.get("optimizer", "adam")]
    return {
        "optimizer": "adam",
        "learning_rate": rate if schema.task == "classify" else rate / 30,
        "weight_decay": 0.05,
        "batch_size": 64,
        "epochs": 10,
        "min_steps": 300,
    }


def _row_bytes(recipe: Recipe, schema: Schema) -> int:
    assert schema.image_shape
    return 4 * width(schema.image_shape)


PROFILE = Profile(
    "apple.models.scattering.model:Scattering",
    _defaults,
    kinds=("image",),
    sites_send="weights",
    resident_row=_row_bytes,
)
