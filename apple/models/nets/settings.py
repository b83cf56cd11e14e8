"""The defaults and limits that the networks share. It imports no torch."""

from collections.abc import Iterator

from apple.data.schema import Schema
from apple.recipe import Recipe, Settings

MOST_LANES = 10
"""Torch hands out 32 streams in turn, and keeps a cuBLAS workspace for each."""


def shortest_side(schema: Schema) -> int:
    return min(schema.image_shape[:2]) if schema.image_shape else 0


def augmentation(schema: Schema) -> Settings:
    """No flips, which spoil digits and letters. Nothing where a target may be a size or place."""
    side = shortest_side(schema) if schema.task == "classify" else 0
    return {"shift": side // 16, "warp": 0.2 if side >= 16 else 0.0, "flip": False}


def shift_problems(recipe: Recipe, schema: Schema) -> Iterator[str]:
    if recipe.shift and recipe.shift >= (side := shortest_side(schema)):
        yield f"A shift of {recipe.shift} pixels leaves nothing of a side of {side}. Lower `shift`."


def pyramid_problems(recipe: Recipe, schema: Schema) -> Iterator[str]:
    """Of a network that halves the image for each width in `hidden`, and normalises by batch."""
    yield from shift_problems(recipe, schema)
    side, levels = shortest_side(schema), len(recipe.hidden)
    if not levels:
        yield f"A {recipe.arch} needs a convolution. Give `hidden` a count of channels."
    if side < 2**levels:
        remedy = "Give `hidden` fewer widths" if side > 1 else "Choose --arch mlp"
        yield (
            f"The images are too small: with {levels} in the list `hidden`, a {recipe.arch} needs "
            f"{2**levels} pixels a side, and they have {side}. {remedy}."
        )
    if recipe.batch_size < 2 and not recipe.epsilon:
        yield f"A {recipe.arch} normalises over its batch. Raise --batch-size to 2 or more."
