"""A dataset's schema: public metadata with no statistics and no value of a feature."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal, Self

from pydantic import ValidationError, model_validator

from apple.data.wording import listed
from apple.errors import SchemaError
from apple.limits import LARGEST_IMAGE, Limits
from apple.value import Value

Kind = Literal["table", "image", "text"]
Task = Literal["classify", "regress", "generate"]
"""To generate is to learn from documents, which have no target."""
ColumnType = Literal["number", "category", "date"]

USUAL_TEXT_COLUMN = "text"

# Without a point, or without a sign in its exponent, it may be a code such as 007 or 1E5.
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*|)\.[0-9]+([eE][+-][0-9]{1,3})?")

TYPOGRAPHY = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2018\u2019\u201c\u201d\u2013\u2212\0", "''\"\"-- "
)
"""From full-width characters, and those that word processors put in, to plain ones."""


def column_key(name: str) -> str:
    """The form in which column names are compared, so that case and spacing change nothing."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def id_key(text: str) -> str:
    """The form in which ids, subjects and sources are stored, and so must be looked up."""
    return unicodedata.normalize("NFC", text).strip()


def category_key(text: str) -> str:
    """The form in which categories and classes are compared.

    It undoes what saving a file again may do to a value: 1 becomes 1.0, true becomes TRUE, a
    quote turns curly, an accent is encoded another way. Letter case and leading zeros still count.
    """
    text = " ".join(unicodedata.normalize("NFC", text).translate(TYPOGRAPHY).split())
    if _DECIMAL.fullmatch(text):
        digits = f"{Decimal(text):zf}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return text.lower() if text.lower() in ("true", "false") else text


class Column(Value):
    """A feature of a table."""

    name: str
    type: ColumnType
    missing: tuple[str, ...] = ()
    """Spellings of a missing value, beyond the usual ones."""
    optional: bool = False
    """Whether a file may lack the column, as files do that are older than the column."""

    @property
    def key(self) -> str:
        return column_key(self.name)


class Schema(Value):
    kind: Kind = "table"
    task: Task = "classify"
    columns: tuple[Column, ...] = ()
    """The features. The target, the ids and the ignored columns are not among them."""
    target: str | None = "label"
    """Documents have none."""
    classes: tuple[str, ...] = ()
    id_column: str | None = None
    subject_column: str | None = None
    source_column: str | None = None
    ignored: tuple[str, ...] = ()
    """Columns that files may hold, and that are never stored."""
    image_shape: tuple[int, int, int] | None = None
    """Height, width and channels."""
    text_column: str | None = None
    """Where a table holds the text of a text dataset."""

    @classmethod
    def checked(cls, fields: object) -> Self:
        """Like `model_validate`, but raises a SchemaError that lists every problem."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."
                if problem["loc"]
                else problem["msg"].removeprefix("Value error, ")
                for problem in error.errors()
            )
            raise SchemaError(" ".join(problems)) from None

    def extended(self, classes: tuple[str, ...] = (), columns: tuple[Column, ...] = ()) -> Self:
        """The next version of this schema. A column that was ignored may become a feature."""
        added = tuple(column.model_copy(update={"optional": True}) for column in columns)
        keys = {column.key for column in added}
        changes = {
            "classes": self.classes + classes,
            "columns": self.columns + added,
            "ignored": tuple(name for name in self.ignored if column_key(name) not in keys),
        }
        return self.checked(dict(self) | changes)

    def within(self, limits: Limits) -> Self:
        """For a new schema. One that is stored stays valid, whatever the limits become."""
        limits.check_columns("The schema", len(self.columns))
        limits.check_image("The schema", self.image_shape or ())
        return self

    @property
    def identifiers(self) -> tuple[str, ...]:
        """The id, subject and source columns, those that there are."""
        names = (self.id_column, self.subject_column, self.source_column)
        return tuple(name for name in names if name is not None)

    @property
    def used(self) -> tuple[str, ...]:
        """Every column that is read."""
        names = (*(column.name for column in self.columns), self.text_column, self.target)
        return (*(name for name in names if name is not None), *self.identifiers)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_text(cls, fields: object) -> object:
        if not isinstance(fields, dict) or fields.get("kind") != "text":
            return fields
        documents = {"target": None} if fields.get("task") == "generate" else {}
        return {"text_column": USUAL_TEXT_COLUMN, **documents, **fields}

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        problems = [*self._name_problems(), *self._class_problems(), *self._kind_problems()]
        problems += self._task_problems()
        if problems:
            raise ValueError(" ".join(problems))
        return self

    def _name_problems(self) -> Iterator[str]:
        # One column may be the id, the subject and the source at once.
        uses = Counter(column.key for column in self.columns)
        for names in ([self.target], [self.text_column], self.identifiers, self.ignored):
            uses.update({column_key(name) for name in names if name is not None})
        if "" in uses:
            yield "A column has no name."
        if repeated := [key for key, count in uses.items() if count > 1]:
            yield (
                "A column is one feature, the target, an id or ignored, "
                f"but there is more than one use of {listed(repeated)}."
            )

    def _class_problems(self) -> Iterator[str]:
        uses = Counter(map(category_key, self.classes))
        if self.task == "regress" and self.classes:
            yield "A regression has no classes."
        if self.task == "classify" and len(uses) < 2:
            yield "A classification needs at least 2 classes."
        if "" in uses:
            yield "A class has no name."
        if repeated := [key for key, count in uses.items() if count > 1]:
            yield f"The classes hold {listed(repeated)} more than once."

    def _task_problems(self) -> Iterator[str]:
        if self.task != "generate":
            if self.target is None:
                yield f"A dataset needs a target to {self.task}."
        elif self.kind != "text":
            yield "The task generate is for text: pass --kind text, or choose another task."
        elif self.target is not None or self.classes:
            yield "Documents, whose task is generate, have no target and no classes."

    def _kind_problems(self) -> Iterator[str]:
        if (self.kind == "text") != (self.text_column is not None):
            yield "A text dataset has a text_column, and no other kind has one."
        if self.kind == "text":
            if self.columns or self.image_shape:
                yield "A text dataset has its text, and no other features."
            return
        if self.kind == "table":
            if not self.columns:
                yield "A table needs at least one feature besides its target and its ids."
            if self.image_shape:
                yield "A table has no image_shape."
            return
        if self.columns or self.identifiers:
            yield "Images have no columns, for features or for ids."
        if not self.image_shape or min(self.image_shape) < 1 or self.image_shape[2] not in (1, 3):
            yield "Images need an image_shape: height, width, and 1 or 3 channels."
        elif math.prod(self.image_shape) > LARGEST_IMAGE:
            yield f"An image may have at most {LARGEST_IMAGE:,} pixel values."
