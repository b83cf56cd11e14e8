"""The table formats. A file is known by its content, since names mislead."""

from collections.abc import Callable
from typing import NamedTuple

from apple.data.files import File
from apple.data.tables import delimited, json_lines, parquet, workbook
from apple.data.tables.table import Request, Table


class Format(NamedTuple):
    recognises: Callable[[File], bool]
    open: Callable[[File, Request], Table]


FORMATS = (
    Format(parquet.recognises, parquet.open_table),
    Format(workbook.recognises, workbook.open_table),
    Format(json_lines.recognises, json_lines.open_table),
)


def recognise(file: File) -> Format | None:
    return next((format for format in FORMATS if format.recognises(file)), None)


def open_table(file: File, request: Request) -> Table:
    """Delimited text has no mark of its own, so it is what any other file is taken for."""
    format = recognise(file)
    table = format.open(file, request) if format else delimited.open_table(file, request)
    file.limits.check_columns(file.name, len(table.names))
    return table
