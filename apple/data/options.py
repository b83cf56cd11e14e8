"""What a user can say about files, where the files do not say it themselves."""

import io
from collections.abc import Callable
from typing import Literal

from pydantic import Field, field_validator

from apple.data.schema import ColumnType, Kind, Task, column_key
from apple.value import Value

Purpose = Literal["add", "evaluate", "predict"]
Note = Callable[[str], None]
"""Takes a remark for the user, on something that was skipped or assumed."""
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Split = Literal["paragraphs", "lines"]


class ReadOptions(Value):
    """How to read these files. Whatever is left unset is detected."""

    columns: tuple[str, ...] | None = None
    """The names of the columns of a file with no header."""
    missing: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For a column, further spellings of a missing value."""
    map_class: dict[str, str] = Field(default_factory=dict)
    encoding: str | None = None
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    sheet: str | None = None
    split: Split | None = None
    """How a file of plain text is cut into records. By default it is one."""

    def missing_in(self, column: str) -> tuple[str, ...]:
        return tuple(
            spelling
            for name, spellings in self.missing.items()
            if column_key(name) == column_key(column)
            for spelling in spellings
        )

    @field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise ValueError("no such encoding; try utf-8, utf-16 or windows-1252") from None
        return encoding

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
            raise ValueError('a delimiter is "tab" or one ASCII character, and not a quote')
        return delimiter


class SchemaHints(Value):
    """What to put in the schema that a first upload proposes."""

    kind: Kind | None = None
    task: Task | None = None
    target: str | None = None
    text_column: str | None = None
    id_column: str | None = None
    subject_column: str | None = None
    source_column: str | None = None
    ignore: tuple[str, ...] = ()
    types: dict[str, ColumnType] = Field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that the hints speak of."""
        identifiers = (self.id_column, self.subject_column, self.source_column)
        roles = (self.target, self.text_column, *identifiers)
        return (*(name for name in roles if name is not None), *self.ignore, *self.types)
