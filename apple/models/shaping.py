"""The settings of a reshaped recipe. No recipe has them until they are named."""

from collections import Counter
from collections.abc import Iterator

from apple.models.architecture import ARCHITECTURES, profile
from apple.recipe import Recipe, Settings

SHAPING = ("own_shards", "last_slices", "segments", "sparsity", "data_in_view")
_DECIDE_WHAT_A_SHARD_IS = ("arch", "hidden", "seed", "shards", "place_by", "own_shards")


def shaping(base: Recipe | None, chosen: Settings, settings: Settings) -> Settings:
    """`settings`, with those of the base that still mean what they meant, and none that is empty.

    That a recipe was chosen with the data in view stays true of all that is made from it.
    """
    former = base.model_dump() if base else {}
    merged = {**{name: former[name] for name in SHAPING if name in former}, **settings}
    able = profile(settings["arch"])
    lapsed = {
        "segments": any(
            (merged.get(name) or None) != (former.get(name) or None)
            for name in _DECIDE_WHAT_A_SHARD_IS
        ),
        "sparsity": not able.reshapes,
        "own_shards": able.additive,
        "last_slices": able.additive,
    }
    merged["data_in_view"] = merged.get("data_in_view") or former.get("data_in_view")
    return {
        name: value
        for name, value in merged.items()
        if name not in SHAPING or (value and (name in chosen or not lapsed.get(name)))
    }


def chosen_in_view(model: str) -> str:
    """What receipts and model cards say of `data_in_view`."""
    return (
        f'The recipe of the model "{model}" was chosen with the data in view. An erasure takes the '
        "data out of its weights, and does not choose the recipe again."
    )


def shaping_problems(recipe: Recipe) -> Iterator[str]:
    able, sources = profile(recipe.arch), (*recipe.own_shards, *recipe.last_slices)
    if sources and able.additive:
        yield (
            f"{recipe.arch} forgets by subtracting, wherever a source is placed. "
            "Leave `own_shards` and `last_slices` out."
        )
    if len(set(sources)) < len(sources):
        yield "A source is named twice in `own_shards` and `last_slices`. Give each one place."
    if (recipe.segments or recipe.sparsity) and not able.reshapes:
        others = " or ".join(arch for arch in ARCHITECTURES if profile(arch).reshapes)
        yield f"{recipe.arch} has no `segments` and no `sparsity`. Leave them out, or use {others}."
        return
    first, end = -len(recipe.own_shards), 0 if recipe.shards == "each" else recipe.shards
    for shard, uses in Counter(segment.shard for segment in recipe.segments).items():
        if uses > 1:
            yield f"Shard {shard} has {uses} segments. Give it one."
        if not first <= shard < end:
            yield (
                f"A segment names shard {shard}, which the recipe does not number. Hashed shards "
                "count up from 0, and those of `own_shards` down from -1."
            )
    if any(one.hidden and len(one.hidden) != len(recipe.hidden) for one in recipe.segments):
        yield f"A segment's `hidden` needs as many widths as the recipe's: {len(recipe.hidden)}."
