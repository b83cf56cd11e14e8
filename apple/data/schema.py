"""A dataset's schema: public metadata with no statistics and no value of a feature."""

from typing import Literal

from apple.value import Value

Kind = Literal["table", "image"]
Task = Literal["classify", "regress"]
ColumnType = Literal["number", "category", "date"]


def column_key(name: str) -> str:
    """The form in which column names are compared, so that case and spacing change nothing."""
    return " ".join(name.split()).casefold()


class Column(Value):
    """A feature of a table."""

    name: str
    type: ColumnType
    missing: tuple[str, ...] = ()
    """Spellings of a missing value, beyond the usual ones."""

    @property
    def key(self) -> str:
        return column_key(self.name)


class Schema(Value):
    kind: Kind = "table"
    task: Task = "classify"
    columns: tuple[Column, ...] = ()
    """The features. The target, the ids and the ignored columns are not among them."""
    target: str = "label"
    classes: tuple[str, ...] = ()
    id_column: str | None = None
    subject_column: str | None = None
    source_column: str | None = None
    ignored: tuple[str, ...] = ()
    """Columns that files may hold, and that are never stored."""
    image_shape: tuple[int, int, int] | None = None
    """Height, width and channels."""

    def extended(self, classes: tuple[str, ...] = (), columns: tuple[Column, ...] = ()) -> "Schema":
        """The next version of this schema."""
        return Schema.model_validate(
            dict(self) | {"classes": self.classes + classes, "columns": self.columns + columns}
        )
