"""Pinning a backbone, and adding its features to blocks."""

from collections.abc import Iterator, Mapping

from apple.backbones import features
from apple.backbones.files import pin
from apple.data.schema import Schema
from apple.recipe import Device, Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.tasks.arrow import concatenated, read_table, seal_table


def pin_backbone(recipe: Recipe, schema: Schema) -> Iterator[Recipe]:
    yield pin(recipe, schema)


def add_features(
    blobs: Blobs,
    writer: str,
    recipe: Recipe,
    schema: Schema,
    blocks: Mapping[int, Sealed],
    device: Device,
) -> Iterator[dict[int, Sealed]]:
    """A new blob for each of the blocks that lacks the column."""
    name = features.column(recipe, schema, device)
    tables = ((block, read_table(blobs, blob)) for block, blob in blocks.items())
    lacking = {block: table for block, table in tables if name not in table.column_names}
    if not lacking:
        return
    rows = concatenated(lacking.values())
    rest = features.as_column(features.of(rows, recipe, schema, device))
    made = {}
    for block, table in lacking.items():
        made[block] = seal_table(blobs, table.append_column(name, rest[: len(table)]), writer)
        rest = rest[len(table) :]
    yield made
