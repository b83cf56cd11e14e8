"""CSV, TSV and their kin."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa
import pyarrow.csv

from apple.data.cells import Cells, Places
from apple.data.files import File
from apple.data.rows import BATCH_ROWS
from apple.data.tables.dialect import Dialect, detect_dialect
from apple.data.tables.encoding import detect_encoding, opened_lines
from apple.data.tables.header import Header, Row, find_header
from apple.data.tables.table import Batch, Request, Table
from apple.data.wording import quoted
from apple.errors import DataError

_Split = tuple[list[int], Sequence[pa.Array]]
"""The line of each row, and an array of text for each field."""


def open_table(file: File, request: Request) -> Table:
    encoding = detect_encoding(file, request)
    dialect = detect_dialect(file, encoding, request)
    with opened_lines(file, encoding) as text:
        top = dialect.top_rows(file.name, text)
    file.limits.check_columns(file.name, max((row.filled for row in top), default=0))
    header = find_header(file.name, top, request)
    reader = _Reader(file, encoding, dialect, header)
    # Spreadsheets write semicolons where the comma is taken by numbers.
    commas = dialect.delimiter == ";"
    return Table(file.name, header.names, reader.batches, commas, may_lack_a_header=True)


@dataclass(frozen=True)
class _Reader:
    file: File
    encoding: str
    dialect: Dialect
    header: Header

    def batches(self) -> Iterator[Batch]:
        with opened_lines(self.file, self.encoding) as text:
            lines = enumerate(text, 1)
            lines_of_data = islice(lines, self.header.first_line - 1, None)
            while chunk := list(islice(lines_of_data, BATCH_ROWS)):
                numbers, arrays = self._split_quickly(chunk) or self._split(chunk, lines_of_data)
                if numbers:
                    places = Places(self.file.name, numbers)
                    columns = [
                        Cells.of_arrow(name, places, array)
                        for name, array in zip(self.header.fields, arrays, strict=True)
                    ]
                    yield Batch(places, self.header.named(columns))

    def _split_quickly(self, chunk: Sequence[tuple[int, str]]) -> _Split | None:
        """Arrow is several times as fast as `csv`, but counts no lines and forgives bad quotes.

        So it gets the chunks in which a line is a row, and a fault is left for `_split` to name.
        """
        delimiter = self.dialect.delimiter
        filled = {number: line for number, line in chunk if line.strip(delimiter + " \t\r\n")}
        text = "".join(filled.values())
        if delimiter == " " or '"' in text:
            return None
        names = [str(position) for position in range(len(self.header.fields))]
        content = text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        return list(filled), [column.combine_chunks() for column in table.columns]

    def _split(self, chunk: Sequence[tuple[int, str]], rest: Iterable[tuple[int, str]]) -> _Split:
        # The chunk's last row may go on, inside quotes, into the lines after it.
        lines = (line for _, line in chain(chunk, rest))
        rows = islice(self.dialect.rows(self.file.name, lines, chunk[0][0]), len(chunk))
        filled = [row for row in rows if any(map(str.strip, row.fields))]
        columns = zip(*map(self._fields, filled), strict=True)
        return [row.line for row in filled], [pa.array(column, pa.string()) for column in columns]

    def _fields(self, row: Row) -> Sequence[str]:
        """The row's fields. Separators at the end of a row, or of the header, do not count."""
        names, count = self.header.fields, len(row.fields)
        if count == len(names):
            return row.fields
        if any(names[count:]) or any(map(str.strip, row.fields[len(names) :])):
            found = f"1 field, {quoted(row.fields[0])}" if count == 1 else f"{count} fields"
            raise DataError(
                f"{self.file.name}, line {row.line}: the row has {found}, "
                f"but there are {len(names)} columns. "
                f"Mend the row, and quote any value that holds {self.dialect.delimiter!r}. "
                "If all rows are like it, check --delimiter and --columns."
            )
        return [*row.fields, *[""] * len(names)][: len(names)]
