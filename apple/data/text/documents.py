"""Plain text files: each is one record, or is split into many."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

import pyarrow as pa

from apple.data import rows
from apple.data.cells import as_prose
from apple.data.files import Bundle, File, first_bytes, zip_members
from apple.data.identity import RecordMaker
from apple.data.images import formats as image_formats
from apple.data.options import Purpose, Split
from apple.data.schema import Schema, id_key
from apple.data.tables import parquet, workbook
from apple.data.tables.encoding import detect_encoding, is_binary, opened_text
from apple.data.tables.table import Request, in_batches
from apple.data.wording import listed, quoted
from apple.errors import DataError

_TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".psv", ".json", ".jsonl", ".ndjson"}
_LONG = 200_000
"""Characters, beyond which a file that is added alone is more likely a collection than a record."""


class Piece(NamedTuple):
    line: int
    text: str


def suffix_of(file: File) -> str:
    return PurePosixPath(file.path.name.lower().removesuffix(".gz")).suffix


def is_table(file: File, request: Request) -> bool:
    """Any text can pass for a table, so here the name of a text file does decide."""
    options = request.options
    if options.columns or options.delimiter or suffix_of(file) in _TABLE_SUFFIXES:
        return True
    return parquet.recognises(file) or workbook.recognises(file)


def sorted_out(bundle: Bundle, request: Request) -> tuple[list[File], Bundle]:
    """Its tables, and the rest of it."""
    tables: list[File] = []
    rest: list[File] = []
    for file in bundle.files:
        (tables if is_table(file, request) else rest).append(file)
    if tables and request.options.split:
        raise DataError(
            f"{tables[0].name}: this is read as a table, whose rows are its records. "
            "Leave out --split, or --columns and --delimiter if it is plain text."
        )
    return tables, Bundle(bundle.name, rest)


def is_word_file(file: File) -> bool:
    """Such a file is a zip, whose XML would otherwise be read as documents."""
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(zip_members(file))


def document_records(
    bundle: Bundle, schema: Schema, request: Request, purpose: Purpose, source: str | None
) -> Iterator[pa.Table]:
    if not bundle.files:
        return
    if purpose == "add":
        _check_needs_no_column(bundle.files[0], schema, source)
    skipped = []
    for file in bundle.files:
        found = False
        if _is_text(file):
            maker = RecordMaker(schema, purpose)
            for pieces in in_batches(_pieces(file, request)):
                found = True
                yield maker.records(_columns(pieces, file, bundle, request, purpose, source))
        skipped += [] if found else [file.name]
    if len(skipped) == len(bundle.files):
        raise DataError(
            f"{bundle.name}: there is no plain text in it. Save each document as .txt or .md."
        )
    if skipped:
        request.note(f"{bundle.name}: skipped files with no plain text: {listed(skipped, 3)}")


def _is_text(file: File) -> bool:
    if image_formats.recognise(file) or zip_members(file):
        return False
    return not is_binary(first_bytes(file))


def _check_needs_no_column(file: File, schema: Schema, source: str | None) -> None:
    needed = (schema.id_column, schema.subject_column, None if source else schema.source_column)
    if names := list(dict.fromkeys(filter(None, needed))):
        raise DataError(
            f"{file.name}: this is plain text, but the dataset's records need {listed(names)}. "
            f"Put the text in a table, in the column {quoted(schema.text_column)}."
        )


def _columns(
    pieces: list[Piece],
    file: File,
    bundle: Bundle,
    request: Request,
    purpose: Purpose,
    source: str | None,
) -> dict[str, pa.Array]:
    lines, texts = zip(*pieces, strict=True)
    columns = {
        rows.SOURCE: pa.repeat(source or id_key(bundle.name), len(pieces)),
        rows.TEXT: pa.array(texts, pa.string()),
        rows.FILE: pa.repeat(file.name, len(pieces)),
        rows.LINE: pa.array(lines, pa.int64()),
    }
    name = id_key(file.path.as_posix().removeprefix(f"{bundle.name}/"))
    if not request.options.split:
        columns[rows.ID] = pa.array([name])
        if purpose == "add" and len(bundle.files) == 1 and len(texts[0]) > _LONG:
            request.note(
                f"{file.name}: this is one record, which goes to one shard and is forgotten "
                "whole; --split paragraphs makes many"
            )
    elif purpose != "add":  # a stored piece is named by its content, which no edit above it moves
        columns[rows.ID] = pa.array([f"{name}:{line}" for line in lines])
    return columns


def _pieces(file: File, request: Request) -> Iterator[Piece]:
    with opened_text(file, detect_encoding(file, request)) as text:
        lines = map(Piece._make, enumerate(text, 1))
        for run in _SPLITS[request.options.split](lines):
            if prose := as_prose("".join(line.text for line in run)):
                yield Piece(run[0].line, prose)


def _paragraphs(lines: Iterable[Piece]) -> Iterator[list[Piece]]:
    return (list(run) for _, run in groupby(lines, lambda line: line.text.isspace()))


_SPLITS: dict[Split | None, Callable[[Iterable[Piece]], Iterable[list[Piece]]]] = {
    None: lambda lines: [list(lines)],
    "paragraphs": _paragraphs,
    "lines": lambda lines: ([line] for line in lines),
}
