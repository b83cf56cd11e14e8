"""The arguments that several commands share, those on how to read a file above all."""

import csv
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from apple.data import options
from apple.data.schema import Schema
from apple.data.tables import dates
from apple_clients.cli import pairs

DatasetName = Annotated[str, Argument(metavar="DATASET", help="The dataset's name.")]
ModelName = Annotated[str, Argument(metavar="MODEL", help="The model's name.")]
Reference = Annotated[str, Argument(metavar="REF", help="MODEL (latest), MODEL:3 or MODEL@alias.")]
Files = Annotated[list[Path], Argument(metavar="FILE...", help="Files, zips or folders.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]


def date(help: str) -> Any:
    """An option that takes a date as a file may hold it, with or without a time."""
    return Option(metavar="DATE", help=help, parser=_moment)


def _moment(typed: str) -> datetime:
    found = set(dates.readings(typed).values())
    if len(found) != 1:
        fault = "may have the day or the month first" if found else "is no date"
        raise BadParameter(f'"{typed}" {fault}. Write it like 2026-03-31.')
    return found.pop().replace(tzinfo=UTC)


def _reading(metavar: str | None, help: str) -> Any:
    return Option(metavar=metavar, help=help, rich_help_panel="Reading files")


Columns = Annotated[str | None, _reading("A,B,...", "The columns of a file with no header.")]
Missing = Annotated[list[str] | None, _reading("COL=VALUE", "A spelling of a missing value.")]
MapClass = Annotated[list[str] | None, _reading("OLD=NEW", "Read one class as another.")]
Encoding = Annotated[str | None, _reading("NAME", "Such as cp1252. Detected by default.")]
Delimiter = Annotated[str | None, _reading("CHAR", "A character, or tab. Detected by default.")]
Decimal = Annotated[options.DecimalMark | None, _reading(None, "The decimal mark.")]
DateOrder = Annotated[options.DateOrder | None, _reading(None, "How to read 01/02/2024.")]
Sheet = Annotated[str | None, _reading("NAME", "The sheet of a workbook.")]
Split = Annotated[options.Split | None, _reading(None, "Cut plain text into such records.")]


def read_options(
    find_schema: Callable[[], Schema | None],
    columns: str | None,
    missing: list[str] | None,
    map_class: list[str] | None,
    encoding: str | None,
    delimiter: str | None,
    decimal: str | None,
    date_order: str | None,
    sheet: str | None,
    split: str | None = None,
) -> dict[str, Any]:
    """The fields of `ReadOptions` that were given."""
    schema = cache(lambda: find_schema() or Schema())
    spellings: dict[str, list[str]] = {}
    for pair in missing or ():
        name, spelling = pairs.split("--missing", pair, lambda: [c.name for c in schema().columns])
        spellings.setdefault(name, []).append(spelling)
    return given(
        columns=column_names(columns),
        missing=spellings or None,
        map_class=pairs.mapping("--map-class", map_class, rights=lambda: schema().classes) or None,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        date_order=date_order,
        sheet=sheet,
        split=split,
    )


def column_names(listed: str | None) -> list[str] | None:
    """Read as a line of CSV, so that a name with a comma can be quoted."""
    if listed is None:
        return None
    names = next(csv.reader([" ".join(listed.splitlines())], skipinitialspace=True))
    return [name.strip() for name in names]


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
