"""How a text file separates and quotes its fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from apple.data.files import File
from apple.data.schema import column_key
from apple.data.tables.encoding import opened_text
from apple.data.tables.header import TOP_ROWS, Row
from apple.data.tables.table import Request
from apple.errors import DataError

# On a tie the earlier one wins: commas occur in values far more often than tabs do.
_DELIMITERS = "\t;|,"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    has_quoting: bool = True

    def rows(
        self, file: str, lines: Iterable[str], first_line: int = 1, *, strict: bool = True
    ) -> Iterator[Row]:
        """Every row, blank ones too, with the line on which it begins."""
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        line = first_line
        try:
            for fields in reader:
                yield Row(line, fields)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{file}, line {line}: a quote is not closed where its value ends, or the value is "
                f'too long ({error}). Put the whole value in quotes, and write a quote in it as "".'
            ) from None

    def top_rows(self, file: str, lines: Iterable[str]) -> list[Row]:
        rows = self.rows(file, lines, strict=False)
        return list(islice((row for row in rows if row.filled), TOP_ROWS))


def detect_dialect(file: File, encoding: str, request: Request) -> Dialect:
    with opened_text(file, encoding) as text:
        lines = list(islice(text, 2 * TOP_ROWS))
    declared = re.fullmatch(r'"?sep=([\t;|,])"?\s*', lines[0]) if lines else None
    delimiter = request.options.delimiter or (declared and declared[1])
    delimiter = delimiter or max(_DELIMITERS, key=lambda each: _fit(each, lines, request))
    if delimiter == "\t" and _has_literal_quotes(file, encoding):
        request.note(f"{file.name}: its quotes do not pair up, so they were read as plain text")
        return Dialect(delimiter, has_quoting=False)
    return Dialect(delimiter)


def _fit(delimiter: str, lines: Sequence[str], request: Request) -> tuple[int, int]:
    """How many expected names the delimiter brings out, and then how many rows of one width."""
    # Line by line, so that a stray quote under the wrong delimiter cannot swallow the rest.
    rows = [
        next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
        for line in lines
        if line.strip()
    ]
    expected = set(map(column_key, request.options.columns or request.expected))
    names = max((len(expected & set(map(column_key, row))) for row in rows[:10]), default=0)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    given = widths[len(request.options.columns or ())]
    return names, given + max(widths.values(), default=0)


def _has_literal_quotes(file: File, encoding: str) -> bool:
    """Some programs quote the values of a TSV file. Others write quotes like any character."""
    with opened_text(file, encoding) as text:
        if not any('"' in line for line in text):
            return False
    with opened_text(file, encoding) as text:
        try:
            return any(map(_joins_whole_rows, Dialect("\t").rows(file.name, text)))
        except DataError:
            return True


def _joins_whole_rows(row: Row) -> bool:
    """Whether two stray quotes have made one row out of lines that are rows by themselves."""
    lines = "\t".join(row.fields).split("\n")
    return len(lines) > 1 and all(line.count("\t") == len(row.fields) - 1 for line in lines)
