"""The sources that a recipe places by name. It stores pseudonyms, since it outlives them."""

import math
from dataclasses import dataclass

from sqlmodel import Session, select

from apple.recipe import KeyedSource, Recipe, RecipeChoices
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Source


def keyed_source(pseudonyms: Pseudonyms, name: str) -> KeyedSource:
    # Not the pseudonym of receipts, or any trainer could check a guess against those.
    return KeyedSource(pseudonym=pseudonyms.of("placed source", name).hex())


def without_names(pseudonyms: Pseudonyms, choices: RecipeChoices) -> RecipeChoices:
    """Call it before they reach a job or a model."""
    lists = {"own_shards": choices.own_shards, "last_slices": choices.last_slices}
    keyed = {
        field: tuple(keyed_source(pseudonyms, s) if isinstance(s, str) else s for s in sources)
        for field, sources in lists.items()
        if sources
    }
    return choices.model_copy(update=keyed)


@dataclass(frozen=True)
class Placing:
    """By the id of a source, what takes the place of its records' hashes."""

    shards: dict[int, int]
    slices: dict[int, float]

    @classmethod
    def of(
        cls, session: Session, pseudonyms: Pseudonyms, dataset_id: int, recipe: Recipe
    ) -> "Placing":
        """A shard's number is its place in the list, which the twin shares, and no pseudonym."""
        if not (recipe.own_shards or recipe.last_slices):
            return cls({}, {})
        names = session.exec(select(Source.name, Source.id).where(Source.dataset_id == dataset_id))
        ids = {keyed_source(pseudonyms, name): source_id for name, source_id in names}
        last = math.inf if recipe.slice_by else recipe.slices - 1
        return cls(
            {ids[one]: -place for place, one in enumerate(recipe.own_shards, 1) if one in ids},
            {ids[one]: last for one in recipe.last_slices if one in ids},
        )
