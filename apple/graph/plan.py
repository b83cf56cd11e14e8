"""The planner: from a recipe and its slices to the stages that should exist."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import attrgetter

from apple.data.schema import Schema
from apple.recipe import Recipe


@dataclass(frozen=True, order=True)
class Shard:
    label: str
    index: int
    """Below 0 for one of the recipe's `own_shards`."""

    def stream(self, recipe: Recipe) -> int:
        """What keys its randomness. `each` numbers its shards by arrival, so not that."""
        return min(self.index, 0) if recipe.shards == "each" else self.index


@dataclass(frozen=True, order=True)
class Slice:
    """The records that one stage adds to a shard. It is never empty."""

    shard: Shard
    position: int
    key: bytes
    records: int


@dataclass(frozen=True)
class Stage:
    """A shard's checkpoint after a slice. Its key covers every input, through its parent's."""

    key: bytes
    shard: Shard
    position: int
    slice: Slice | None
    """None where no record falls at this position."""
    seen: int
    family: bytes = b""
    """Shared by the stages of this shard and these settings, whatever their records."""


Chain = tuple[Stage, ...]
"""A shard's stages, each the parent of the next."""


def slice_key(records: Iterable[bytes]) -> bytes:
    """The sum of the records' pseudonyms. Those are keyed, so nobody can aim at a sum."""
    return _key(sum(map(int.from_bytes, records)))


def key_without(key: bytes, records: Iterable[bytes]) -> bytes:
    """The key of a slice that has lost these records. It needs none of the others."""
    return _key(int.from_bytes(key) - int.from_bytes(slice_key(records)))


def plan(recipe: Recipe, schema: Schema, slices: Iterable[Slice]) -> list[Chain]:
    """A chain for each shard that has a record."""
    settings = cache(lambda own: settings_of(own, schema))
    unplaced = recipe.portable()
    return [
        tuple(_chain(recipe, settings(unplaced.of_shard(shard.index)), shard, list(own)))
        for shard, own in _shards(recipe, slices).items()
    ]


def _shards(recipe: Recipe, slices: Iterable[Slice]) -> dict[Shard, list[Slice]]:
    """A private model has every shard of a label, or it would show which of them are empty."""
    ordered = sorted(slices, key=attrgetter("shard.label", "shard.index", "position", "key"))
    found = {shard: list(own) for shard, own in groupby(ordered, attrgetter("shard"))}
    if not recipe.epsilon or recipe.shards == "each":
        return found
    labels = sorted({shard.label for shard in found})
    every = (Shard(label, index) for label in labels for index in range(recipe.shards))
    return {shard: found.get(shard, []) for shard in every}


def _chain(recipe: Recipe, settings: bytes, shard: Shard, own: Sequence[Slice]) -> Iterator[Stage]:
    """A change in one slice renames its stage and all that follow, and none before."""
    key = family = hashed(settings, shard.label, shard.stream(recipe))
    seen = 0
    for position, piece in _positions(recipe, own):
        key = hashed(key, position, piece.key if piece else None)
        seen += piece.records if piece else 0
        yield Stage(key, shard, position, piece, seen, family)


def _positions(recipe: Recipe, own: Sequence[Slice]) -> Iterable[tuple[int, Slice | None]]:
    if recipe.slice_by:
        return enumerate(own)
    # An empty slice still has its share of the epochs, once there is something to train on.
    filled = {piece.position: piece for piece in own}
    first = 0 if recipe.epsilon else min(filled)
    return ((position, filled.get(position)) for position in range(first, recipe.slices))


def settings_of(recipe: Recipe, schema: Schema) -> bytes:
    """What a stage reads besides its records. Placement is not: the records show its outcome."""
    placement = {"schema_version", "shards", "place_by", "slice_by", "slices", "data_in_view"}
    # A setting that a later release adds has a default, and leaves the stored keys as they are.
    settings = recipe.local().model_dump(exclude=placement, exclude_defaults=True) | {
        "slices": None if recipe.slice_by else recipe.slices,
        "task": schema.task,
        "classes": schema.classes,
        "columns": sorted((column.key, column.type) for column in schema.columns),
        "image_shape": schema.image_shape,
    }
    if recipe.shards == "each":  # its shards are numbered another way, so they are not shared
        settings["shards"] = recipe.shards
    if recipe.epsilon:  # a stage that two placements shared would show what its shard lacks
        settings["placement"] = recipe.shards, recipe.place_by
    return json.dumps(settings, sort_keys=True).encode()


def _key(total: int) -> bytes:
    return (total % 2**128).to_bytes(16)


def hashed(*parts: bytes | str | int | None) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()
