"""What every table format is asked for, and what it gives."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from apple.data.cells import Cells, Places
from apple.data.options import Note, ReadOptions
from apple.data.rows import BATCH_ROWS
from apple.data.schema import column_key
from apple.data.wording import listed
from apple.errors import DataError

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    options: ReadOptions
    expected: Sequence[str]
    """Names that the header should hold. They give away the header and the delimiter."""
    note: Note
    holds_prose: bool = False
    """Whether a column is free text, where delimiters and line breaks are to be expected."""


@dataclass(frozen=True)
class Batch:
    places: Places
    columns: Sequence[Cells]
    """In the order of the table's names."""


@dataclass(frozen=True)
class Table:
    file: str
    names: Sequence[str]
    batches: Callable[[], Iterator[Batch]]
    """Reads the rows from the start, each time that it is called. No batch is empty."""
    decimal_commas_are_likely: bool = False
    may_lack_a_header: bool = False
    """Whether --columns applies to the format."""

    def __post_init__(self) -> None:
        uses = Counter(map(column_key, self.names))
        if repeated := [key for key, count in uses.items() if count > 1]:
            raise DataError(
                f"{self.file}: more than one column is named {listed(repeated)}. Rename them."
            )

    def columns(self) -> Iterator[dict[str, Cells]]:
        """Each batch's cells, by column key."""
        keys = [column_key(name) for name in self.names]
        for batch in self.batches():
            yield dict(zip(keys, batch.columns, strict=True))


def the_columns(names: Collection[str], limit: int = 20) -> str:
    return f"The columns are {listed(names, limit)}." if names else "The rows hold no values."


def no_rows(file: str) -> DataError:
    return DataError(f"{file}: the file has no rows. Check that it was exported in full.")


def in_batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH_ROWS)):
        yield batch
