"""The `trees` architecture: gradient boosting in each shard."""

from collections.abc import Iterator

from apple.data.schema import Schema
from apple.models.profile import Profile
from apple.models.trees.forest import DEEPEST
from apple.recipe import Recipe, Settings


def _defaults(schema: Schema, named: Settings) -> Settings:
    return {
        # Early trees would be chosen on a fraction of the rows, and a shard trains in seconds.
        "slices": 1,
        "rounds": 600,
        "leaves": 16,
        "depth": 8,
        "leaf_records": 5,
        "column_share": 0.4,
        "learning_rate": 0.1,
        "weight_decay": 5.0,
    }


def _problems(recipe: Recipe, schema: Schema) -> Iterator[str]:
    if not 1 <= recipe.depth <= DEEPEST:
        yield f"A tree has 1 to {DEEPEST} levels. Give `depth` one of those."
    if recipe.learning_rate > 1:
        yield "Boosting overshoots at a rate above 1. Lower --learning-rate."


PROFILE = Profile(
    "apple.models.trees.model:Trees", _defaults, _problems, ("table",), gpu=False, exports=True
)
