"""Spreadsheets: xlsx, and the xls and ods that the same library reads."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from functools import reduce
from itertools import islice

from apple.data.cells import Cell, Cells, Places, as_text, is_blank
from apple.data.files import File, damaged, first_bytes, loaded_zip, opened, zip_members
from apple.data.schema import column_key
from apple.data.tables.header import TOP_ROWS, Row, find_header
from apple.data.tables.table import Batch, Request, Table, in_batches, no_rows
from apple.data.wording import listed, quoted
from apple.errors import DataError

_Sheet = list[tuple[int, Sequence[Cell]]]
"""The rows that are not blank, each with the number that a spreadsheet shows beside it."""

_XLS = b"\xd0\xcf\x11\xe0"
_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_FAILED = re.compile(
    rb'<c r="(\w+)"(?:[^>]* t="e"|(?![^>]* t="str")[^>]*><f[^<]*</f>(?:<v ?/>|<v></v>|</c>))'
)
_FILLED = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^>]*(?<!/)>')
_CELL_BYTES = 32


def recognises(file: File) -> bool:
    return first_bytes(file).startswith(_XLS) or not _PARTS.isdisjoint(zip_members(file))


def open_table(file: File, request: Request) -> Table:
    failed: list[str] = []
    for content in _sheets_as_xml(file):
        _check_extent(file, content)
        # Calamine leaves out the cells that show #DIV/0! or the like, or were never computed.
        failed += (cell.decode() for cell in _FAILED.findall(content))
    sheets = _load(file)
    if failed:
        request.note(f"{file.name}: formulas without a result count as empty: {listed(failed, 5)}")
    sheet = sheets[_choose(file.name, sheets, request)]
    header = find_header(file.name, _top_rows(sheet), request)
    if sheet and len(sheet[0][1]) != len(header.fields):
        raise DataError(
            f"{file.name}: --columns names {len(header.fields)} columns, "
            f"but the sheet has {len(sheet[0][1])}."
        )

    def batches() -> Iterator[Batch]:
        for chunk in in_batches(row for row in sheet if row[0] >= header.first_line):
            places = Places(file.name, [number for number, _ in chunk])
            columns = [
                Cells.of(name, places, [cells[position] for _, cells in chunk])
                for position, name in enumerate(header.fields)
            ]
            yield Batch(places, header.named(columns))

    return Table(file.name, header.names, batches, may_lack_a_header=True)


def _load(file: File) -> dict[str, _Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets: dict[str, _Sheet] = {}
    with opened(file) as stream:
        try:
            book = CalamineWorkbook.from_filelike(stream)
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name)
                top, _ = sheet.start or (0, 0)
                rows = enumerate((list(map(_cell, row)) for row in sheet.to_python()), top + 1)
                sheets[name] = [
                    (number, row) for number, row in rows if not all(map(is_blank, row))
                ]
        except BaseException as error:
            # A panic in the library's Rust is no Exception, and its class cannot be imported.
            if isinstance(error, CalamineError) or type(error).__name__ == "PanicException":
                raise damaged(file, error) from error
            raise
    return sheets


def _sheets_as_xml(file: File) -> Iterator[bytes]:
    if not zip_members(file):
        return
    with opened(file) as stream:
        archive = loaded_zip(file, stream, "Save it as CSV or Parquet")
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/\w+\.xml", name):
                yield archive.read(name)


def _check_extent(file: File, sheet: bytes) -> None:
    """Calamine holds the rectangle around all cells, so one stray cell can ask for terabytes."""
    columns, rows = set(), set()
    for cell in _FILLED.finditer(sheet):
        columns.add(cell[1])
        rows.add(cell[2])
    if columns:
        places = [reduce(lambda n, letter: 26 * n + letter - 64, name, 0) for name in columns]
        numbers = list(map(int, rows))
        width, height = (max(each) - min(each) + 1 for each in (places, numbers))
        remedy = f"Clear any stray cell (a sheet spans {height:,} rows and {width:,} columns)"
        file.loads(height * width * _CELL_BYTES, f"{remedy}, save it as CSV")


def _cell(value: object) -> Cell:
    if isinstance(value, str | int | float | datetime):
        return value
    return datetime.combine(value, time()) if isinstance(value, date) else str(value)


def _top_rows(sheet: _Sheet) -> list[Row]:
    # A line break in a cell does not begin a new row, as it begins a new line in a text file.
    return [
        Row(number, [as_text(cell).replace("\n", " ") for cell in cells])
        for number, cells in islice(sheet, TOP_ROWS)
    ]


def _choose(file: str, sheets: dict[str, _Sheet], request: Request) -> str:
    """The sheet that --sheet names, else the only one that holds the expected columns."""
    if (wanted := request.options.sheet) is not None:
        for name in sheets:
            if column_key(name) == column_key(wanted):
                return name
        raise DataError(f"{file}: there is no sheet {quoted(wanted)}, only {listed(sheets)}.")

    expected = set(map(column_key, request.expected))
    fits = {
        name: max((len(row.keys & expected), row.filled > 1) for row in _top_rows(sheet))
        for name, sheet in sheets.items()
        if sheet
    }
    if not fits:
        raise no_rows(file)
    chosen, *rivals = [name for name, fit in fits.items() if fit == max(fits.values())]
    if rivals:
        raise DataError(
            f"{file}: the table could be on any of the sheets {listed([chosen, *rivals])}. "
            "Choose one with --sheet."
        )
    if others := [name for name in fits if name != chosen]:
        request.note(f"{file}: read the sheet {quoted(chosen)}, and skipped {listed(others)}")
    return chosen
