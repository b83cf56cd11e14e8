"""How a text file separates and quotes its fields."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

from apple.data.files import File
from apple.data.options import Note
from apple.data.schema import column_key
from apple.data.tables.encoding import opened_lines
from apple.data.tables.header import TOP_ROWS, Row
from apple.data.tables.table import Request
from apple.errors import DataError

# On a tie the earlier one wins: commas occur in values far more often than tabs do.
_DELIMITERS = "\t;|,"
_NO_DELIMITER = "\x1f"


@dataclass
class Doubt:
    """Tells of the first place alone, since a file of prose may have thousands."""

    note: Note
    is_told: bool = False

    def __call__(self, file: str, line: int) -> None:
        if not self.is_told:
            self.note(
                f"{file}, line {line} and perhaps others: quotes join lines that could be rows; "
                "each such value is one text"
            )
        self.is_told = True


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    has_stray_quotes: bool = False
    """Then each line is a row, whose quotes count only if they pair up within it."""
    doubt: Doubt | None = None
    """Hears of a value whose lines would be rows by themselves. Without it, that is an error."""

    def rows(
        self, file: str, lines: Iterable[str], first_line: int = 1, *, strict: bool = True
    ) -> Iterator[Row]:
        """Every row, blank ones too, with the line on which it begins."""
        if self.has_stray_quotes:
            yield from map(self._row_alone, count(first_line), lines)
            return
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        line = first_line
        try:
            for fields in reader:
                if strict and first_line + reader.line_num > line + 1:
                    self._check_is_one_row(file, Row(line, fields))
                yield Row(line, fields)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{file}, line {line}: a quote is not closed where its value ends, or the value is "
                f'too long ({error}). Put the whole value in quotes, and write a quote in it as "".'
            ) from None

    def _check_is_one_row(self, file: str, row: Row) -> None:
        """Two stray quotes would hide the rows between them in a value, beyond any forget."""
        lines = self.delimiter.join(row.fields).splitlines()
        if len(lines) < 2 or any(
            line.count(self.delimiter) != len(row.fields) - 1 for line in lines
        ):
            return
        if self.doubt:
            self.doubt(file, row.line)
        else:
            raise DataError(
                f"{file}, line {row.line}: a quote joins {len(lines)} lines that are rows by "
                'themselves. Put the whole value in quotes, and write a quote in it as "". '
                "If it is one value, take out its line breaks."
            )

    def _row_alone(self, number: int, line: str) -> Row:
        """A sound line reads as it would in a sound file, whatever the other lines hold."""
        reader = csv.reader([line], delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            return Row(number, next(reader))
        except csv.Error:
            return Row(number, line.rstrip("\r\n").split(self.delimiter))

    def top_rows(self, file: str, lines: Iterable[str]) -> list[Row]:
        rows = self.rows(file, lines, strict=False)
        return list(islice((row for row in rows if row.filled), TOP_ROWS))


def detect_dialect(file: File, encoding: str, request: Request) -> Dialect:
    with opened_lines(file, encoding) as text:
        lines = list(islice(text, 2 * TOP_ROWS))
    declared = re.fullmatch(r'"?sep=([\t;|,])"?\s*', lines[0]) if lines else None
    delimiter = request.options.delimiter or (declared and declared[1])
    delimiter = delimiter or _likeliest_delimiter(file.name, lines, request)
    if delimiter == "\t" and _has_stray_quotes(file, encoding):
        request.note(f"{file.name}: in lines whose quotes do not pair up, they are plain text")
        return Dialect(delimiter, has_stray_quotes=True)
    # Programs that separate by anything but a tab must quote their prose, and do it properly.
    return Dialect(delimiter, doubt=Doubt(request.note) if request.holds_prose else None)


def _likeliest_delimiter(file: str, lines: Sequence[str], request: Request) -> str:
    splits = {delimiter: _split(lines, delimiter) for delimiter in _DELIMITERS}
    expected = set(map(column_key, request.options.columns or request.expected))
    best = max(splits, key=lambda each: _fit(splits[each], expected, request))
    headers = [row for rows in splits.values() for row in rows[:10] if row.keys & expected]
    is_one_column = headers and all(len(row.fields) == 1 for row in headers)
    if request.holds_prose and (is_one_column or (not headers and _is_list(splits[best], request))):
        return _NO_DELIMITER
    if is_one_column and any(row.filled > 1 for row in splits[best]):
        request.note(f"{file}: the header has one column, so {best!r} is part of the values")
        return _NO_DELIMITER
    return best


def _is_list(rows: Sequence[Row], request: Request) -> bool:
    """Whether these are one text each, so that any delimiter among them is punctuation."""
    if columns := request.options.columns:
        return len(columns) == 1
    widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1)
    is_ragged = max(widths.values(), default=0) <= len(rows) / 2
    return is_ragged and all(len(row.fields) == 1 for row in rows[:1])


def _split(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Line by line, so that a stray quote under the wrong delimiter cannot swallow the rest."""
    return [
        Row(number, next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)))
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]


def _fit(rows: Sequence[Row], expected: set[str], request: Request) -> tuple[int, int]:
    """How many expected names a delimiter brings out, and then how many rows of one width."""
    names = max((len(expected & row.keys) for row in rows[:10]), default=0)
    widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1)
    given = widths[len(request.options.columns or ())]
    return names, given + max(widths.values(), default=0)


def _has_stray_quotes(file: File, encoding: str) -> bool:
    """Some programs quote the values of a TSV file. Others write quotes like any character."""
    with opened_lines(file, encoding) as text:
        if not any('"' in line for line in text):
            return False
    with opened_lines(file, encoding) as text:
        try:
            deque(Dialect("\t").rows(file.name, text), maxlen=0)
        except DataError:
            return True
    return False
