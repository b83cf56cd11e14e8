"""From the labels that files hold to the classes of a schema."""

import re
from collections.abc import Callable, Iterable

import pyarrow as pa

from apple.data.cells import MISSING, Cell, CellError, Cells, as_text
from apple.data.options import Purpose, ReadOptions
from apple.data.schema import Schema, category_key
from apple.data.wording import listed, quoted
from apple.errors import DataError, SchemaError

MAX_CLASSES = 1000
"""Of a proposed schema. More than this is a sign of the wrong target or the wrong task."""

NO_TARGET = "but every record needs a target. Fill it in, or remove the row."


class Labels:
    """Reads labels as class names, after --map-class."""

    def __init__(
        self, options: ReadOptions, target: str, text_of: Callable[[Cell], str] = as_text
    ) -> None:
        self._renamed = {category_key(old): new for old, new in options.map_class.items()}
        self._missing = MISSING | set(map(category_key, options.missing_in(target)))
        self._text_of = text_of

    def name(self, cell: Cell, known: Iterable[str] = ()) -> str:
        key = category_key(self._text_of(cell))
        if key in self._renamed:
            return category_key(self._renamed[key])
        if key in self._missing and key not in known:
            keep = f" If it is a class, pass --map-class {key}={key}." if key else ""
            raise CellError(NO_TARGET + keep)
        return key

    def classes(self, cells: Cells, schema: Schema, purpose: Purpose) -> pa.Array:
        """Each row's class, as the schema spells it."""
        known = {category_key(name): name for name in schema.classes}
        names = cells.parsed(lambda cell: self.name(cell, known))
        if unknown := [name for name in dict.fromkeys(names) if name not in known]:
            place = cells.place_of(names.index(unknown[0]))
            raise DataError(f"{place}: {_unknown_classes(unknown, schema, purpose)}")
        return cells.spread([known[name] for name in names], pa.string())


def _unknown_classes(unknown: list[str], schema: Schema, purpose: Purpose) -> str:
    message = (
        f"the dataset has no class {listed(unknown, 50)}. Its classes are "
        f"{listed(schema.classes)}. Rename a class with --map-class OLD=NEW"
    )
    alike = {likeness(name): name for name in schema.classes}
    if match := alike.get(likeness(unknown[0])):
        message += f" (such as --map-class {quoted(f'{unknown[0]}={match}')})"
    if purpose == "add":
        message += ", or add it with `apple schema DATASET --add-class NAME`"
    return message + "."


def proposed_classes(names: Iterable[str], target: str, options: ReadOptions) -> tuple[str, ...]:
    """The classes of a first upload, in an order that owes nothing to the order of its rows."""
    classes = tuple(sorted(set(names), key=_natural_order))
    if len(classes) == 1:
        raise SchemaError(
            f"Every record has the class {quoted(classes[0])}, and a classification needs at "
            "least 2. Add a file with another class along with this one, or declare all the "
            "classes in a schema and pass it with --schema FILE."
        )
    if len(classes) > MAX_CLASSES:
        raise SchemaError(
            f"The target {quoted(target)} has over {MAX_CLASSES:,} different values. Check "
            "--target, pass --task regress, or declare the classes with --schema FILE."
        )
    _refuse_lookalikes(set(classes) - _vouched_for(options))
    return classes


def _vouched_for(options: ReadOptions) -> set[str]:
    return {category_key(old) for old, new in options.map_class.items() if old == new}


def _refuse_lookalikes(classes: set[str]) -> None:
    """A slip in one label would otherwise be a class of the dataset for good."""
    seen: dict[str, str] = {}
    for name in sorted(classes):
        other = seen.setdefault(likeness(name), name)
        # Single letters are spared: in handwriting, a and A are two classes.
        if other != name and max(len(name), len(other)) > 1:
            raise SchemaError(
                f"The classes {quoted(other)} and {quoted(name)} look like one. Merge them with "
                f"--map-class {quoted(f'{name}={other}')}, or keep both with "
                f"--map-class {quoted(f'{name}={name}')}."
            )


def likeness(name: str) -> str:
    return name.casefold().rstrip(".")


def _natural_order(name: str) -> tuple[float, list[str], str]:
    """Numbers by value, then words with "stage 2" before "stage 10"."""
    value = float(name) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) else float("inf")
    parts = re.split(r"([0-9]+)", name.casefold())
    return value, [part.zfill(20) if part.isdigit() else part for part in parts], name
