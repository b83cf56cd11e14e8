"""Reading an upload into sealed blocks, and an index of them that holds no raw id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from apple.api.datasets import AddOptions
from apple.data import rows as fields
from apple.data.reading import File, check_hints, propose_schema, read_records
from apple.data.schema import Schema
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.tasks.arrow import seal_table
from apple_server.tasks.cutting import classes_in

# A forget rewrites the block of each of its records, so blocks are small. But a column costs time
# in every block, and a block costs a file.
COLUMN_BYTES = 16 << 10
FEWEST_ROWS, BLOCK_ROWS = 128, 4096
BLOCK_BYTES = 32 << 20


@dataclass(frozen=True)
class Arrival:
    """A block that is not part of the registry yet."""

    blob: Sealed
    classes: list[str]
    index: pa.Table
    """The source, file and line of each row, and its id, subject and content as pseudonyms."""


@dataclass(frozen=True)
class Reading:
    schema: Schema
    notes: list[str]


def read_upload(
    blobs: Blobs,
    writer: str,
    pseudonyms: Pseudonyms,
    dataset: str,
    schema: Schema | None,
    files: Sequence[File],
    options: AddOptions,
) -> Iterator[Arrival | Reading]:
    """Yields the blocks, and last the schema that they were read with."""
    notes: list[str] = []
    if schema:
        check_hints(schema, options)
    else:
        schema = propose_schema(files, options, options, note=notes.append)
    tables = read_records(
        files,
        schema,
        options,
        purpose="add",
        source=options.source,
        ignore=options.ignore,
        note=notes.append,
    )
    for rows in _blocks(tables):
        stored = rows.drop_columns([fields.FILE, fields.LINE])
        blob = seal_table(blobs, stored, writer)
        yield Arrival(blob, classes_in(rows), _index(rows, pseudonyms, dataset))
    yield Reading(schema, list(dict.fromkeys(notes)))


def _blocks(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Evenly sized, whether the rows come from one large file or a thousand small ones."""
    held = None
    for table in filter(len, tables):
        row_bytes = table.nbytes // len(table)
        size = max(FEWEST_ROWS, COLUMN_BYTES * table.num_columns // row_bytes)
        size = max(1, min(size, BLOCK_ROWS, BLOCK_BYTES // row_bytes))
        held = table if held is None else pa.concat_tables([held, table])
        while len(held) >= size:
            yield held.slice(0, size)
            held = held.slice(size)
    if held:
        yield held


def _index(rows: pa.Table, pseudonyms: Pseudonyms, dataset: str) -> pa.Table:
    sources, ids, subjects, digests = (
        rows[name].to_pylist() for name in (fields.SOURCE, fields.ID, fields.SUBJECT, fields.DIGEST)
    )
    keyed = {
        "id": [pseudonyms.of("record", text) for text in ids],
        "subject": [text and pseudonyms.of("subject", text) for text in subjects],
        "content": [
            pseudonyms.content(dataset, *record)
            for record in zip(sources, ids, digests, strict=True)
        ],
    }
    return pa.table(
        {
            "source": rows[fields.SOURCE].combine_chunks().dictionary_encode(),
            "file": rows[fields.FILE].combine_chunks().dictionary_encode(),
            "line": rows[fields.LINE].to_numpy(),
            **{name: pa.array(values, pa.binary(16)) for name, values in keyed.items()},
        }
    )
