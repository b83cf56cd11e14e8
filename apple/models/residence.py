"""Which shards a worker keeps on its device between trainings. It imports no torch."""

from apple.data.schema import Schema
from apple.models.architecture import profile
from apple.recipe import Recipe


def resident_bytes(recipe: Recipe, schema: Schema, records: int) -> int | None:
    """The room that a shard takes, or None if its recipe bars it from being kept."""
    row_bytes = profile(recipe.arch).resident_row
    # Sparse inputs are chosen on the host, and a backbone's folder may change under its name.
    if not row_bytes or recipe.sparsity or recipe.backbone or recipe.epsilon:
        return None
    return records * row_bytes(recipe, schema)


def is_resident(recipe: Recipe, schema: Schema, records: int, room: int) -> bool:
    """If not, each training reads the whole shard. `recipe` is that shard's own."""
    size = resident_bytes(recipe, schema, records)
    return size is not None and size <= room
