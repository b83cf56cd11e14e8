"""The way in: from files to a proposed schema, and from files and a schema to records."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from apple.data import rows
from apple.data.files import Bundle, File, bundled, zip_members
from apple.data.hints import check_hints
from apple.data.images import formats as image_formats
from apple.data.images.proposal import propose_for_images
from apple.data.images.records import image_objects, image_records
from apple.data.options import Note, Purpose, ReadOptions, SchemaHints
from apple.data.schema import USUAL_TEXT_COLUMN, Kind, Schema, column_key, id_key
from apple.data.tables import formats as table_formats
from apple.data.tables.json_lines import objects_table
from apple.data.tables.proposal import propose_for_tables
from apple.data.tables.records import TableReader
from apple.data.tables.table import Request
from apple.data.text import formats as text_formats
from apple.data.text.documents import document_records
from apple.data.text.proposal import are_documents, propose_for_text
from apple.data.wording import listed
from apple.errors import DataError, SchemaError

__all__ = ["File", "Purpose", "check_hints", "propose_schema", "read_objects", "read_records"]


def _unheard(_: str) -> None:
    """The note of a caller that has nobody to tell."""


def propose_schema(
    files: Sequence[File], hints: SchemaHints, options: ReadOptions, *, note: Note = _unheard
) -> Schema:
    """The schema for a first upload.

    `note` hears of doubtful choices in the schema. What is skipped in the files is told once, when
    they are read.
    """
    with bundled(files, is_archive, _unheard) as bundles:
        members = [file for bundle in bundles for file in bundle.files]
        kind = hints.kind or _likely_kind(members, hints, options)
        if kind == "image":
            sets = image_formats.open_sets(bundles, _unheard)
            return propose_for_images(sets, hints, options).within(files[0].limits)
        usual = (USUAL_TEXT_COLUMN,) if kind == "text" and not hints.text_column else ()
        request = Request(options, (*hints.names, *usual), _unheard, holds_prose=kind == "text")
        if kind == "text" and are_documents(hints):
            members = [file for file in members if text_formats.is_table(file, options)]
        tables = [table_formats.open_table(file, request) for file in members]
        propose = propose_for_text if kind == "text" else propose_for_tables
        return propose(tables, hints, options, note)


def read_records(
    files: Sequence[File],
    schema: Schema,
    options: ReadOptions,
    *,
    purpose: Purpose,
    source: str | None = None,
    ignore: Sequence[str] = (),
    note: Note = _unheard,
) -> Iterator[pa.Table]:
    """Batches with the columns of `rows.arrow_schema`. Any batch may end in a DataError."""
    if source is not None and not (source := id_key(source)):
        raise DataError("--source is empty. Give the source a name, or leave the option out.")
    # The labels of a text are in a table, so plain text will do only where none are needed.
    may_be_plain = schema.task == "generate" or (schema.kind == "text" and purpose == "predict")
    if options.split and not may_be_plain:
        raise DataError("--split is for plain text with no target. Leave it out.")
    with bundled(files, is_archive, note) as bundles:
        if purpose == "add" and source is None and schema.source_column is None:
            _check_names_as_sources(bundles)
        if schema.kind == "image":
            for images in image_formats.open_sets(bundles, note):
                yield from image_records(images, schema, options, purpose, source)
            return
        request = Request(options, schema.used, note, holds_prose=schema.kind == "text")
        for bundle in bundles:
            tables = bundle.files
            if schema.task == "generate" or options.split:
                tables, plain = text_formats.sorted_out(bundle, options)
                yield from document_records(plain, schema, request, purpose, source)
            for file in tables:
                if image_formats.recognise(file):
                    held = "a table" if schema.kind == "table" else "text"
                    raise DataError(f"{file.name}: this holds images, but the dataset is {held}.")
                table = table_formats.open_table(file, request)
                reader = TableReader(table, schema, options, note)
                yield from reader.records(purpose, source, id_key(bundle.name), ignore)


def read_objects(
    objects: Sequence[Mapping[str, Any]], schema: Schema, options: ReadOptions
) -> pa.Table:
    """The rows of a prediction request. An image is {"image": nested lists of 0 to 255}."""
    if not objects:
        return rows.arrow_schema(schema).empty_table()
    if schema.kind == "image":
        return image_objects("request", objects, schema)
    if column := schema.text_column:
        objects = [_with_text_in(column, row) for row in objects]
    table = objects_table("request", lambda: enumerate(objects, 1), unit="row")
    reader = TableReader(table, schema, options, _unheard)
    return pa.concat_tables(reader.records("predict", None, "request"))


def _with_text_in(column: str, row: Mapping[str, Any]) -> Mapping[str, Any]:
    """A request may say "text", whatever the dataset calls that column."""
    if column_key(column) in map(column_key, row) or USUAL_TEXT_COLUMN not in row:
        return row
    return {**row, column: row[USUAL_TEXT_COLUMN]}


def _likely_kind(files: Sequence[File], hints: SchemaHints, options: ReadOptions) -> Kind:
    if hints.text_column or hints.task == "generate" or options.split:
        return "text"
    if any(map(image_formats.recognise, files)):
        return "image"
    if not hints.target and all(text_formats.suffix_of(file) in (".txt", ".md") for file in files):
        raise SchemaError(
            f"{files[0].name}: for documents, pass --kind text. "
            "For a table, name the column to predict with --target."
        )
    return "table"


def _check_names_as_sources(bundles: Sequence[Bundle]) -> None:
    """A source is forgotten by its name, so it needs one, and one of its own."""
    names = [id_key(bundle.name) for bundle in bundles]
    if "" in names:
        raise DataError("A file has no name that its source could take. Give one with --source.")
    # Two folders of one name arrive as one, and show only by the files that both have.
    for group in (names, *([file.name for file in bundle.files] for bundle in bundles)):
        if repeated := [name for name, uses in Counter(group).items() if uses > 1]:
            raise DataError(
                f"More than one file is named {listed(repeated)}, so they would be one source. "
                "Add each by itself with its own --source, or give --source if they are one."
            )


def is_archive(file: File) -> bool:
    """Workbooks, Word files and .npz files are zips too, but each is one file."""
    is_zip = bool(zip_members(file)) and not text_formats.is_word_file(file)
    return is_zip and not (table_formats.recognise(file) or image_formats.recognise(file))
