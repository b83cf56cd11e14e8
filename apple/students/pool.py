"""A pool's rows as a student reads them. Nothing here depends on a label or an id."""

import hashlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from apple.backbones.features import uncached
from apple.data import rows as fields
from apple.data.identity import digests_without
from apple.data.schema import Schema
from apple.data.wording import listed


def misfits(pool: Schema, teachers: Schema) -> Iterator[str]:
    """What keeps the teachers from reading a pool's records."""
    if pool.kind != teachers.kind:
        yield f"it is of the kind {pool.kind}, and theirs is {teachers.kind}"
    elif pool.image_shape != teachers.image_shape:
        yield f"its images have the shape {pool.image_shape}, and theirs {teachers.image_shape}"
    held = {column.key: column.type for column in pool.columns}
    wrong = [
        f"{column.name} ({column.type})"
        for column in teachers.columns
        if held.get(column.key, column.type if column.optional else None) != column.type
    ]
    if wrong and pool.kind == teachers.kind:
        yield f"it has no column {listed(wrong)}"


def inputs_only(rows: pa.Table, schema: Schema) -> pa.Table:
    """In the teachers' schema, and in an order that follows from the inputs alone."""
    rows, wanted = uncached(rows), fields.arrow_schema(schema)
    blank = {fields.SOURCE, fields.ID, fields.SUBJECT, fields.DIGEST, fields.TARGET}
    columns = {
        field.name: rows[field.name]
        if field.name in rows.column_names and field.name not in blank
        else pa.nulls(len(rows), field.type)
        for field in wanted
        if field.name not in (fields.FILE, fields.LINE)
    }
    digests = pa.array(digests_without(pa.table(columns), blank), pa.binary(16))
    return pa.table(columns | {fields.DIGEST: digests}).sort_by(fields.DIGEST).combine_chunks()


def with_targets(rows: pa.Table, targets_N: NDArray[Any], schema: Schema) -> pa.Table:
    """From places in the schema's classes, or the values to regress on."""
    if schema.task == "classify":
        column = pa.array(schema.classes).take(targets_N)
    else:
        column = pa.array(targets_N, pa.float64())
    return rows.set_column(rows.column_names.index(fields.TARGET), fields.TARGET, column)


def digest_of(rows: pa.Table) -> bytes:
    return hashlib.sha256(b"".join(rows[fields.DIGEST].to_pylist())).digest()
