"""The `linear` and `mlp` architectures."""

from collections.abc import Iterator

from apple.backbones.choice import backbone_settings
from apple.data.schema import Schema
from apple.models.features import input_width
from apple.models.profile import Profile
from apple.recipe import Recipe, Settings


def _defaults(schema: Schema, named: Settings) -> Settings:
    optimizer = named.get("optimizer", "adam")
    settings = {"optimizer": optimizer, "batch_size": 64, "min_steps": 300}
    if frozen := backbone_settings(schema, named):
        # Features are long vectors, on which SGD's squared error diverges at any usual rate.
        classify = (0.01 if named["arch"] == "linear" else 0.003, 0.1)
        adam, sgd = classify if schema.task == "classify" else (0.001, 0.0005)
        rate, decay = {"adam": (adam, 0.05), "sgd": (sgd, 0.0)}[optimizer]
        settings |= {**frozen, "epochs": 20, "hidden": (256,)}
    elif schema.kind == "image":
        rate, decay = {"adam": (0.007, 0.05), "sgd": (0.3, 0.0)}[optimizer]
        settings |= {"epochs": 20, "hidden": (256,)}
    else:
        rate, decay = {"adam": (0.003, 1.0), "sgd": (0.05, 0.005)}[optimizer]
        buckets = min(max(16 * len(schema.columns), 128), 768)
        settings |= {"buckets": buckets, "number_bits": (0, 3), "epochs": 10, "hidden": (128,)}
    if named["arch"] == "linear":
        settings["hidden"] = ()
    return settings | {"learning_rate": rate, "weight_decay": decay}


def _problems(recipe: Recipe, schema: Schema) -> Iterator[str]:
    if schema.kind == "text" and not recipe.backbone:
        yield (
            f"On text, {recipe.arch} needs a backbone. "
            "Name one, as in --backbone sentence-transformers/all-MiniLM-L6-v2."
        )
    if recipe.arch == "linear" and recipe.hidden:
        yield "A linear model has no hidden layer. Leave `hidden` out, or choose mlp."
    if recipe.arch == "mlp" and not recipe.hidden:
        yield "An mlp needs a hidden layer. Give `hidden` a width, or choose linear."
    if not recipe.buckets and any(column.type == "category" for column in schema.columns):
        yield "With no buckets the categories would be lost. Raise `buckets`."


def _row_bytes(recipe: Recipe, schema: Schema) -> int:
    return input_width(recipe, schema) * (1 if schema.image_shape else 4)


PROFILE = Profile(
    "apple.models.dense.model:Dense",
    _defaults,
    _problems,
    kinds=("table", "image", "text"),
    exports=True,
    votes=True,
    reshapes=True,
    sites_send="weights",
    suits=lambda schema, named: schema.kind != "text" or "backbone" in named,
    resident_row=_row_bytes,
)
