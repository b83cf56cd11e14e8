"""JSON Lines, a JSON array of objects, and the objects of a request."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from apple.data.cells import Cell, Cells, Places
from apple.data.files import File, first_bytes, opened
from apple.data.nesting import check_nesting
from apple.data.schema import column_key
from apple.data.tables.encoding import detect_encoding, evident_encoding, opened_lines, opened_text
from apple.data.tables.table import Batch, Request, Table, in_batches, no_rows
from apple.data.wording import listed
from apple.errors import DataError
from apple.limits import Limits
from apple.limits import limits as own_limits

_SUFFIXES = {".json", ".jsonl", ".ndjson"}


def recognises(file: File) -> bool:
    named = bool(_SUFFIXES & {suffix.lower() for suffix in file.path.suffixes[-1:]})
    return named or bool(re.match(r'(\[\s*)?\{\s*"', _start(file)))


def open_table(file: File, request: Request) -> Table:
    encoding = detect_encoding(file, request)
    if _start(file).startswith("["):
        with opened(file) as stream:
            file.loads(stream.seek(0, io.SEEK_END), "Save it with one object a line")
        with opened_text(file, encoding) as text:
            objects = _parse(file, 1, text.read())
        if isinstance(objects, list):
            return objects_table(file.name, lambda: enumerate(objects, 1), "row", file.limits)

    def lines() -> Iterator[tuple[int, object]]:
        with opened_lines(file, encoding) as text:
            for number, line in enumerate(text, 1):
                if line.strip():
                    yield number, _parse(file, number, line.rstrip())

    return objects_table(file.name, lines, "line", file.limits)


def objects_table(
    file: str,
    numbered: Callable[[], Iterable[tuple[int, object]]],
    unit: str,
    limits: Limits | None = None,
) -> Table:
    """The columns are the keys that any object has. An object that lacks one has a gap there."""
    key_of = cache(column_key)
    names: dict[str, str] = {}

    def by_key(number: int, row: object) -> dict[str, object]:
        if not isinstance(row, Mapping):
            raise DataError(
                f"{file}, {unit} {number}: this is not a JSON object. "
                'Write each row like {"column": value}.'
            )
        values = {key_of(name): value for name, value in row.items()}
        if len(values) < len(row):
            raise DataError(f"{file}, {unit} {number}: two of {listed(row)} name the same column.")
        if not names.keys() >= values.keys():
            names.update({key_of(name): name for name in row if key_of(name) not in names})
            (limits or own_limits()).check_columns(f"{file}, {unit} {number}", len(names))
        return values

    if not sum(1 for number, row in numbered() if by_key(number, row) is not None):
        raise no_rows(file)

    def batches() -> Iterator[Batch]:
        for chunk in in_batches(numbered()):
            places = Places(file, [number for number, _ in chunk], unit)
            rows = [by_key(number, row) for number, row in chunk]
            columns = [
                Cells.of(name, places, [_cell(row.get(key)) for row in rows])
                for key, name in names.items()
            ]
            yield Batch(places, columns)

    return Table(file, list(names.values()), batches)


def _cell(value: object) -> Cell:
    if isinstance(value, str) and not value.isascii():
        # JSON can spell half of a surrogate pair, which UTF-8 cannot hold.
        return value.encode(errors="backslashreplace").decode()
    return value if value is None or isinstance(value, str | int | float | list) else [value]


def _start(file: File) -> str:
    start = first_bytes(file)
    return start.decode(evident_encoding(start) or "utf-8", "replace").lstrip("\ufeff \t\r\n")


def _parse(file: File, line: int, text: str) -> object:
    check_nesting(text.encode(errors="replace"), f"{file.name}, line {line}", file.limits)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.name}, line {line + error.lineno - 1}: this is not valid JSON ({error.msg} "
            f"at character {error.colno}). The file needs one object a line, or one array of "
            "objects."
        ) from None
