"""Placing records, and copying chosen ones into new blobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data import rows as fields
from apple.data.schema import Schema
from apple.graph.placement import shards_of, slices_of
from apple.recipe import Recipe
from apple_server.errors import StoreError
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members, union, within
from apple_server.tasks.arrow import (
    Rows,
    concatenated,
    conform,
    gather_in_runs,
    known_to,
    seal_table,
)

PARTS_IN_A_RUN = 16


@dataclass(frozen=True)
class Placed:
    members: Members
    shards: NDArray[np.int64]
    slices: NDArray[np.float64]


@dataclass(frozen=True)
class Cut:
    name: int
    blob: Sealed
    classes: list[str]


def place(
    blobs: Blobs, blocks: Sequence[Rows], wanted: Members, recipe: Recipe, schema: Schema
) -> Iterator[Placed]:
    """Leaves out the records whose class this version of the schema does not have."""
    for block in blocks:
        table, members = block.read(blobs, wanted)
        known = known_to(schema, table)
        table, members = table.filter(known), members[known]
        if len(table):
            table = conform(table, schema)
            yield Placed(
                members, shards_of(table, recipe, schema), slices_of(table, recipe, schema)
            )


def cut(
    blobs: Blobs, writer: str, parts: Sequence[Rows], wanted: dict[int, Members]
) -> Iterator[Cut]:
    """A blob for each wanted set."""
    runs = gather_in_runs(blobs, parts, union(wanted.values()), PARTS_IN_A_RUN)
    for name, members in wanted.items():
        shares = (_share(table, held, members) for table, held in runs)
        rows = concatenated([share for share in shares if share is not None])
        yield Cut(name, seal_table(blobs, rows, writer), classes_in(rows))


def _share(table: pa.Table, held: Members, members: Members) -> pa.Table | None:
    places = held.searchsorted(members[within(members, held)])
    if not len(places):
        return None
    return table if len(places) == len(held) else table.take(places)


def rewrite(
    blobs: Blobs, writer: str, blocks: Sequence[tuple[int, Rows, Members]]
) -> Iterator[dict[int, Cut | StoreError]]:
    """Each to the members that it keeps. One that cannot be read holds up no other."""
    outcomes: dict[int, Cut | StoreError] = {}
    for name, block, kept in blocks:
        try:
            outcomes[name] = next(cut(blobs, writer, [block], {name: kept}))
        except StoreError as error:
            outcomes[name] = error
    yield outcomes


def classes_in(rows: pa.Table) -> list[str]:
    targets = rows[fields.TARGET].drop_null()
    return sorted(targets.unique().to_pylist()) if pa.types.is_string(targets.type) else []
