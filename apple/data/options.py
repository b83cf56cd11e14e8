"""What a user can say about files, where the files do not say it themselves."""

from typing import Literal

from apple.data.schema import ColumnType, Kind, Task
from apple.value import Value


class ReadOptions(Value):
    """How to read these files. Whatever is left unset is detected."""

    columns: tuple[str, ...] | None = None
    """The names of the columns of a file with no header."""
    missing: dict[str, tuple[str, ...]] = {}
    """For a column, further spellings of a missing value."""
    map_class: dict[str, str] = {}
    encoding: str | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None


class SchemaHints(Value):
    """What to put in the schema that a first upload proposes."""

    kind: Kind | None = None
    task: Task | None = None
    target: str | None = None
    id_column: str | None = None
    subject_column: str | None = None
    source_column: str | None = None
    ignore: tuple[str, ...] = ()
    types: dict[str, ColumnType] = {}
