"""How large a model a recipe asks for, worked out before any memory is taken."""

import math
from collections.abc import Callable
from itertools import pairwise

from apple.data.schema import Schema
from apple.limits import limits
from apple.recipe import Arch, Recipe

_UNPINNED_WIDTH = 1024
"""Of a backbone that has not been looked at yet."""


def within_limits(recipe: Recipe, schema: Schema, base: Recipe | None = None) -> Recipe:
    """What is no larger than the recipe that it amends passes, so a lower limit strands none."""
    size, weights = _bytes(recipe), weights_of(recipe, schema)
    if base is None or weights > weights_of(base, schema):
        what = f"The recipe asks for about {weights:,} weights"
        remedy = "Choose fewer shards, or fewer or narrower layers"
        limits().check("model_weights", weights, what, remedy)
    if base is None or size > _bytes(base):
        remedy = "Name fewer sources, segments or bounds"
        limits().check("recipe_bytes", size, "The recipe is too long", remedy)
    return recipe


def weights_of(recipe: Recipe, schema: Schema) -> int:
    """Of one label's shards. A shard for each source counts as one, since no count may matter."""
    of_shard = _WEIGHTS.get(recipe.arch, _dense)
    shards = (recipe.shards if recipe.shards != "each" else 1) + len(recipe.own_shards)
    shaped = [own.hidden for own in recipe.segments if own.hidden]
    weights = max(shards - len(shaped), 0) * of_shard(recipe, schema)
    weights += sum(of_shard(recipe.model_copy(update={"hidden": own}), schema) for own in shaped)
    # The sums of products that ridge solves from, which it holds for a shard at a time.
    return weights + (_inputs(recipe, schema) ** 2 if recipe.arch == "ridge" else 0)


def _bytes(recipe: Recipe) -> int:
    return len(recipe.model_dump_json())


def _outputs(schema: Schema) -> int:
    return len(schema.classes) or 1


def _inputs(recipe: Recipe, schema: Schema) -> int:
    if recipe.backbone:
        return recipe.backbone.width or _UNPINNED_WIDTH
    if recipe.filters:
        return 16 * recipe.filters[-1]
    if schema.image_shape:
        return math.prod(schema.image_shape)
    return recipe.buckets + 2 * sum(column.type != "category" for column in schema.columns)


def _dense(recipe: Recipe, schema: Schema) -> int:
    widths = (_inputs(recipe, schema), *recipe.hidden, _outputs(schema))
    return sum(before * after for before, after in pairwise(widths))


def _cnn(recipe: Recipe, schema: Schema) -> int:
    height, width, channels = schema.image_shape or (1, 1, 1)
    widths, halved = (channels, *recipe.hidden), 1 << len(recipe.hidden)
    head = -(-height // halved) * -(-width // halved) * widths[-1] * _outputs(schema)
    return head + sum(9 * before * after for before, after in pairwise(widths))


def _resnet(recipe: Recipe, schema: Schema) -> int:
    levels = pairwise((*recipe.hidden[:1], *recipe.hidden))
    blocks = sum(9 * width * (before + (2 * recipe.depth - 1) * width) for before, width in levels)
    return blocks + sum(recipe.hidden[-1:]) * _outputs(schema)


def _vit(recipe: Recipe, schema: Schema) -> int:
    height, width, channels = schema.image_shape or (1, 1, 1)
    hidden, area = sum(recipe.hidden), recipe.patch**2
    ends = area * channels + height * width // area + _outputs(schema)
    return hidden * (ends + 12 * hidden * recipe.depth)


def _gated_conv(recipe: Recipe, _: Schema) -> int:
    width = sum(recipe.hidden)
    return width * (2 * 256 + 6 * width * recipe.depth)


def _trees(recipe: Recipe, schema: Schema) -> int:
    return recipe.rounds * min(recipe.leaves, 1 << recipe.depth) * _outputs(schema)


def _on_fixed_features(_: Recipe, schema: Schema) -> int:
    """A head alone: the rest is set by a package or a backbone, and not by the recipe."""
    return _UNPINNED_WIDTH * _outputs(schema)


_WEIGHTS: dict[Arch, Callable[[Recipe, Schema], int]] = {
    "cnn": _cnn,
    "resnet": _resnet,
    "vit": _vit,
    "gated-conv": _gated_conv,
    "trees": _trees,
    "scattering": _on_fixed_features,
    "module": _on_fixed_features,
}
"""Any other is counted as layers that are fully connected."""
