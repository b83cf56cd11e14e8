"""The recipe: all that decides a model's weights besides the data."""

from typing import Annotated, Any, Literal

from pydantic import Field

from apple.data.schema import Column, Schema, column_key
from apple.errors import RecipeError
from apple.value import Value

Arch = Literal["linear", "mlp"]
OptimizerName = Literal["sgd", "adam"]
PlaceBy = Literal["subject", "source", "record"]
Unit = Literal["day", "week", "month", "quarter", "year", "value"]

Shards = Annotated[int, Field(ge=1, le=10_000)] | Literal["each"]
Slices = Annotated[int, Field(ge=1, le=1_000)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Hidden = Annotated[tuple[Annotated[int, Field(ge=1, le=16_384)], ...], Field(max_length=16)]
Epochs = Annotated[int, Field(ge=1, le=10_000)]
Steps = Annotated[int, Field(ge=0, le=1_000_000)]
BatchSize = Annotated[int, Field(ge=1, le=65_536)]
Rate = Annotated[float, Field(gt=0)]
Decay = Annotated[float, Field(ge=0)]
Buckets = Annotated[int, Field(ge=0, le=65_536)]
NumberBits = Annotated[tuple[Annotated[int, Field(ge=0, le=52)], ...], Field(max_length=8)]


class Period(Value):
    """Slices that follow a column, so that a new week only appends stages."""

    column: str
    unit: Unit = "month"
    """A span of a date column, or `value` for one slice per value of a number column."""

    def column_in(self, schema: Schema) -> Column:
        needed = "number" if self.unit == "value" else "date"
        fitting = {column.key: column for column in schema.columns if column.type == needed}
        if column_key(self.column) not in fitting:
            names = ", ".join(column.name for column in fitting.values()) or "none"
            raise RecipeError(
                f'Slices by {self.unit} need a {needed} column, and "{self.column}" is not one. '
                f"The dataset's {needed} columns: {names}."
            )
        return fitting[column_key(self.column)]


class Recipe(Value):
    """Written out in full when a model is created, so that later defaults never reach it."""

    schema_version: int
    seed: Seed
    shards: Shards
    """Shards per security label, or `each` for one per source."""
    place_by: PlaceBy
    slices: Slices
    slice_by: Period | None
    """Replaces the `slices` slices by hash with one slice per period."""
    arch: Arch
    hidden: Hidden
    buckets: Buckets
    """How many inputs the hashed categories of a table share."""
    number_bits: NumberBits
    """A number is also hashed as a category, once for each count of mantissa bits kept."""
    optimizer: OptimizerName
    learning_rate: Rate
    weight_decay: Decay
    batch_size: BatchSize
    epochs: Epochs
    min_steps: Steps
    """A small shard trains for more epochs, until it has taken this many steps."""


class RecipeChoices(Value):
    """The settings that a user names. The rest stay as they are, or come from the schema."""

    schema_version: Annotated[int, Field(ge=1, lt=2**31)] | Literal["latest"] | None = None
    seed: Seed | None = None
    shards: Shards | None = None
    place_by: PlaceBy | None = None
    slices: Slices | None = None
    slice_by: Period | None = None
    arch: Arch | None = None
    hidden: Hidden | None = None
    buckets: Buckets | None = None
    number_bits: NumberBits | None = None
    optimizer: OptimizerName | None = None
    learning_rate: Rate | None = None
    weight_decay: Decay | None = None
    batch_size: BatchSize | None = None
    epochs: Epochs | None = None
    min_steps: Steps | None = None


def write_out(
    choices: RecipeChoices, schema: Schema, schema_version: int, base: Recipe | None = None
) -> Recipe:
    """The full recipe: the choices, over the recipe that they amend, over the defaults."""
    chosen = choices.model_dump(exclude_none=True)
    chosen["schema_version"] = schema_version
    if "epochs" in chosen:
        chosen.setdefault("min_steps", 0)
    if "slices" in chosen:
        chosen.setdefault("slice_by", None)
    if chosen.get("shards") == "each":
        chosen.setdefault("place_by", "source")

    kept = base.model_dump() if base else {}
    for setting, dependants in _DEPENDANTS.items():
        if base and chosen.get(setting, kept[setting]) != kept[setting]:
            kept = {name: value for name, value in kept.items() if name not in dependants}
    named = kept | chosen
    defaults = _defaults(schema, named.get("arch", "mlp"), named.get("optimizer", "adam"))
    recipe = Recipe.model_validate(defaults | named)
    _check(recipe, schema)
    return recipe


# A setting that was tuned for one architecture or optimizer does not carry over to another.
_DEPENDANTS = {
    "arch": ("hidden", "learning_rate", "weight_decay"),
    "optimizer": ("learning_rate", "weight_decay"),
}


def _defaults(schema: Schema, arch: Arch, optimizer: OptimizerName) -> dict[str, Any]:
    """Defaults come from the schema alone: a count would differ in the twin."""
    place_by = (
        "subject" if schema.subject_column else "source" if schema.source_column else "record"
    )
    settings: dict[str, Any] = {
        "seed": 0,
        "shards": 4,
        "place_by": place_by,
        "slices": 5,
        "slice_by": None,
        "arch": arch,
        "optimizer": optimizer,
        "batch_size": 64,
        "min_steps": 300,
    }
    if schema.kind == "image":
        rate, decay = {"adam": (0.007, 0.05), "sgd": (0.3, 0.0)}[optimizer]
        settings |= {"buckets": 0, "number_bits": (), "epochs": 20, "hidden": (256,)}
    else:
        rate, decay = {"adam": (0.003, 1.0), "sgd": (0.05, 0.005)}[optimizer]
        buckets = min(max(16 * len(schema.columns), 128), 768)
        settings |= {"buckets": buckets, "number_bits": (0, 3), "epochs": 10, "hidden": (128,)}
    if arch == "linear":
        settings["hidden"] = ()
    return settings | {"learning_rate": rate, "weight_decay": decay}


def _check(recipe: Recipe, schema: Schema) -> None:
    problems = []
    if recipe.place_by == "subject" and not schema.subject_column:
        problems.append(
            "Placement by subject needs a subject column, and the dataset has none. "
            "Place by source or by record."
        )
    if recipe.shards == "each" and recipe.place_by != "source":
        problems.append("A shard for each source needs placement by source.")
    if recipe.arch == "linear" and recipe.hidden:
        problems.append("A linear model has no hidden layer. Leave `hidden` out, or choose mlp.")
    if recipe.arch == "mlp" and not recipe.hidden:
        problems.append("An mlp needs a hidden layer. Give `hidden` a width, or choose linear.")
    if not recipe.buckets and any(column.type == "category" for column in schema.columns):
        problems.append("With no buckets the categories would be lost. Raise `buckets`.")
    if recipe.slice_by:
        try:
            recipe.slice_by.column_in(schema)
        except RecipeError as error:
            problems.append(str(error))
    if problems:
        raise RecipeError("\n".join(problems))
