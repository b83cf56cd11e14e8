"""Plain text files: each is one record, or is split into many."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from apple.data import rows
from apple.data.cells import as_prose
from apple.data.files import Bundle, File
from apple.data.identity import RecordMaker
from apple.data.options import Purpose, Split
from apple.data.schema import Schema, id_key
from apple.data.tables.encoding import detect_encoding, opened_text
from apple.data.tables.table import Request, in_batches
from apple.data.text.formats import is_text
from apple.data.wording import listed, quoted
from apple.errors import DataError

_LONG = 200_000
"""Characters, beyond which a file that is added alone is more likely a collection than a record."""
_BATCH_BYTES = 8 << 20


class Piece(NamedTuple):
    line: int
    text: str


# For each way to split, what the lines of one record have in common.
_SPLITS: dict[Split | None, Callable[[Piece], object]] = {
    None: lambda _: None,
    "paragraphs": lambda piece: piece.text.isspace(),
    "lines": lambda piece: piece.line,
}


def document_records(
    bundle: Bundle, schema: Schema, request: Request, purpose: Purpose, source: str | None
) -> Iterator[pa.Table]:
    if not bundle.files:
        return
    if purpose == "add":
        _check_needs_no_column(bundle.files[0], schema, source)
    origin, skipped = source or id_key(bundle.name), []

    def file_by_file() -> Iterator[pa.Table]:
        for file in bundle.files:
            maker, pieces = RecordMaker(schema, purpose), None
            for pieces in in_batches(_pieces(file, request) if is_text(file) else ()):
                ids = _ids(pieces, file, bundle, request, purpose)
                yield maker.records(_columns(pieces, file, origin) | ids)
            if not pieces:
                skipped.append(file.name)

    yield from _gathered(file_by_file())
    if len(skipped) == len(bundle.files):
        raise DataError(
            f"{bundle.name}: there is no plain text in it. Save each document as .txt or .md."
        )
    if skipped:
        request.note(f"{bundle.name}: skipped files with no plain text: {listed(skipped, 3)}")


def _check_needs_no_column(file: File, schema: Schema, source: str | None) -> None:
    needed = (schema.id_column, schema.subject_column, None if source else schema.source_column)
    if names := list(dict.fromkeys(filter(None, needed))):
        raise DataError(
            f"{file.name}: this is plain text, but the dataset's records need {listed(names)}. "
            f"Put the text in a table, in the column {quoted(schema.text_column)}."
        )


def _pieces(file: File, request: Request) -> Iterator[Piece]:
    with opened_text(file, detect_encoding(file, request)) as text:
        read_line = partial(text.readline, file.limits.record_characters + 1)
        lines = map(Piece._make, enumerate(iter(read_line, ""), 1))
        for _, run in groupby(lines, _SPLITS[request.options.split]):
            if (piece := _joined(file, run)).text:
                yield piece


def _joined(file: File, lines: Iterable[Piece]) -> Piece:
    texts, size, first = [], 0, 0
    for line, text in lines:
        texts.append(text)
        size, first = size + len(text), first or line
        if size > file.limits.record_characters:
            what = f"{file.name}, line {first}: the record has too many characters"
            remedy = "Cut it up with --split paragraphs or --split lines"
            file.limits.check("record_characters", size, what, remedy)
    return Piece(first, as_prose("".join(texts)))


def _columns(pieces: list[Piece], file: File, source: str) -> dict[str, pa.Array]:
    lines, texts = zip(*pieces, strict=True)
    return {
        rows.SOURCE: pa.repeat(source, len(pieces)),
        rows.TEXT: pa.array(texts, pa.string()),
        rows.FILE: pa.repeat(file.name, len(pieces)),
        rows.LINE: pa.array(lines, pa.int64()),
    }


def _ids(
    pieces: list[Piece], file: File, bundle: Bundle, request: Request, purpose: Purpose
) -> dict[str, pa.Array]:
    """None for pieces that are stored: those go by their content, which no other edit moves."""
    name = id_key(file.path.as_posix().removeprefix(f"{bundle.name}/"))
    if request.options.split:
        places = [f"{name}:{piece.line}" for piece in pieces]
        return {} if purpose == "add" else {rows.ID: pa.array(places)}
    if purpose == "add" and len(bundle.files) == 1 and len(pieces[0].text) > _LONG:
        request.note(
            f"{file.name}: this is one record, which goes to one shard and is forgotten whole; "
            "--split paragraphs makes many"
        )
    return {rows.ID: pa.array([name])}


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Or each of many small files would be a batch, for which every shard is loaded."""
    held, count, size = [], 0, 0
    for table in tables:
        held.append(table)
        count, size = count + len(table), size + table.nbytes
        if count >= rows.BATCH_ROWS or size >= _BATCH_BYTES:
            yield pa.concat_tables(held).combine_chunks()
            held, count, size = [], 0, 0
    if held:
        yield pa.concat_tables(held).combine_chunks()
