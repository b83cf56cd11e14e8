"""Which features a recipe reads. Each kind is int8, and has a `unit` that penalties are in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.backbones import features as backbone
from apple.data.schema import Schema
from apple.models.features import numbers
from apple.models.ridge.convolutions import Convolutions
from apple.models.ridge.hashing import Cells, Grams
from apple.models.ridge.sums import ROWS_AT_ONCE
from apple.recipe import Device, Recipe


@dataclass(frozen=True)
class Pretrained:
    """A backbone's features, rounded."""

    recipe: Recipe
    schema: Schema
    unit: int = 24
    """The root mean square of every row."""

    @property
    def width(self) -> int:
        return backbone.width(self.recipe, self.schema)

    def __call__(self, rows: pa.Table, device: Device) -> NDArray[np.int8]:
        features_ND = backbone.of(rows, self.recipe, self.schema, device)
        return np.asarray(np.rint(features_ND * self.unit).clip(-127, 127), np.int8)


Features = Pretrained | Convolutions | Grams | Cells


def features_of(recipe: Recipe, schema: Schema) -> Features:
    if recipe.backbone:
        return Pretrained(recipe, schema)
    if schema.kind == "image":
        return Convolutions(recipe, schema)
    return Grams(recipe.buckets) if schema.kind == "text" else Cells(recipe, schema)


@dataclass
class Examples:
    """Features are made when they are asked for: a training never holds them all."""

    features: Features
    schema: Schema
    rows: pa.Table
    device: Device

    @cached_property
    def features_ND(self) -> NDArray[np.int8]:
        return np.concatenate([self.features(rows, self.device) for rows in batches(self.rows)])

    @cached_property
    def numbers_NK(self) -> NDArray[np.float64]:
        return numbers(self.rows, self.schema)


def batches(rows: pa.Table) -> list[pa.Table]:
    return [rows.slice(start, ROWS_AT_ONCE) for start in range(0, len(rows), ROWS_AT_ONCE)]
