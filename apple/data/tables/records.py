"""From a table and a schema to records."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apple.data import rows
from apple.data.cells import Cell, CellError, Cells, Places, as_id, as_prose
from apple.data.classes import NO_TARGET, Labels
from apple.data.identity import RecordMaker
from apple.data.options import Note, Purpose, ReadOptions
from apple.data.schema import Column, Schema, column_key
from apple.data.tables.doubts import Doubts
from apple.data.tables.notation import Notation
from apple.data.tables.table import Table, no_rows, the_columns
from apple.data.wording import listed, quoted
from apple.errors import DataError

_TOTALS = {"total", "totals", "grand total", "sum"}


class TableReader:
    def __init__(self, table: Table, schema: Schema, options: ReadOptions, note: Note) -> None:
        self._table = table
        self._schema = schema
        self._options = options
        self._note = note
        self._empty_texts = 0
        self._keys = set(map(column_key, table.names))
        is_number = schema.task == "regress"
        target = [Column(name=schema.target, type="number")] if schema.target and is_number else []
        self._notation = Notation(table, options, [*schema.columns, *target], note)

    def records(
        self, purpose: Purpose, source: str | None, default_source: str, ignore: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        self._check_absent(purpose, source)
        if purpose == "add":
            self._check_surplus(source, ignore)
        maker, doubts = RecordMaker(self._schema, purpose), Doubts(self._note)
        cells: Mapping[str, Cells] = {}
        for cells in self._table.columns():
            if not cells:
                break
            first = next(iter(cells.values()))
            if purpose != "predict":
                refuse_totals(first, self._schema.text_column)
            columns = _whereabouts(first.places, source or default_source)
            columns |= self._identifiers(cells, purpose) | self._features(cells)
            if purpose != "predict" and (target := self._schema.target):
                columns[rows.TARGET] = self._target(target, cells[column_key(target)], purpose)
            if purpose == "add":
                self._tell(doubts, cells)
            yield maker.records(columns)
        if not cells:
            raise no_rows(self._table.file)
        if self._empty_texts:
            self._note(f"{self._table.file}: rows whose text is empty: {self._empty_texts:,}")

    def _tell(self, doubts: Doubts, cells: Mapping[str, Cells]) -> None:
        for key in map(column_key, self._schema.identifiers):
            if key in cells:
                doubts.of_ids(cells[key])
        for column in self._schema.columns:
            if column.type == "category" and column.key in cells:
                doubts.of_categories(cells[column.key])
        if text_column := self._schema.text_column:
            doubts.of_prose(cells[column_key(text_column)])

    def _has(self, name: str | None) -> bool:
        return name is not None and column_key(name) in self._keys

    def _check_absent(self, purpose: Purpose, source: str | None) -> None:
        schema = self._schema
        needed: list[str | None] = [column.name for column in schema.columns if not column.optional]
        needed.append(schema.text_column)
        if purpose != "predict":
            needed.append(schema.target)
        if purpose == "add":
            needed += [schema.id_column, schema.subject_column]
            needed += [] if source else [schema.source_column]
        absent = [name for name in dict.fromkeys(needed) if name and not self._has(name)]
        if not absent:
            return
        if absent == [schema.source_column]:
            remedy = "Add the column, or name the source of the whole file with --source."
        elif any(map(self._has, schema.used)) or not self._table.may_lack_a_header:
            remedy = "Add or rename it. A feature's column may be empty, but must be there."
        else:
            remedy = "If a file has no header, name its columns with --columns A,B,..."
        raise DataError(
            f"{self._table.file}: there is no column {listed(absent)}. "
            f"{the_columns(self._table.names)} {remedy}"
        )

    def _check_surplus(self, source: str | None, ignore: Sequence[str]) -> None:
        file, schema = self._table.file, self._schema
        known = set(map(column_key, (*schema.used, *schema.ignored, *ignore)))
        if unknown := [name for name in self._table.names if column_key(name) not in known]:
            or_add = ", or add it with `apple schema DATASET --add-column NAME=TYPE`"
            raise DataError(
                f"{file}: the dataset has no column {listed(unknown)}. Leave it out with "
                f"--ignore COL{or_add if schema.kind == 'table' else ''}."
            )
        if unknown := [name for name in self._options.missing if column_key(name) not in known]:
            raise DataError(f"{file}: --missing names {listed(unknown)}, which is no column.")
        if source and self._has(schema.source_column):
            raise DataError(
                f"{file}: column {quoted(schema.source_column)} names each record's source, "
                "so --source cannot. Leave --source out."
            )

    def _identifiers(self, cells: Mapping[str, Cells], purpose: Purpose) -> dict[str, pa.Array]:
        schema = self._schema
        names = {
            rows.ID: schema.id_column,
            rows.SUBJECT: schema.subject_column,
            rows.SOURCE: schema.source_column,
        }
        parse = _required_id if purpose == "add" else as_id
        found = {role: cells.get(column_key(name)) for role, name in names.items() if name}
        return {
            role: column.spread(column.parsed(parse), pa.string())
            for role, column in found.items()
            if column is not None
        }

    def _features(self, cells: Mapping[str, Cells]) -> dict[str, pa.Array]:
        if text_column := self._schema.text_column:
            texts = cells[column_key(text_column)]
            prose = texts.spread(texts.parsed(as_prose), pa.string())
            self._empty_texts += len(prose.filter(pc.equal(prose, "")))
            return {rows.TEXT: prose}
        return {
            rows.feature(column): self._notation.values(cells[column.key], column)
            for column in self._schema.columns
            if column.key in cells
        }

    def _target(self, name: str, cells: Cells, purpose: Purpose) -> pa.Array:
        schema = self._schema
        if schema.task == "classify":
            labels = Labels(self._options, name, self._notation.category)
            return labels.classes(cells, schema, purpose)
        values = self._notation.values(cells, Column(name=name, type="number"))
        if values.null_count:
            row = values.is_null().index(True).as_py()
            raise DataError(f"{cells.describe(cells.codes[row])}, {NO_TARGET}")
        return values


def refuse_totals(first_column: Cells, text_column: str | None) -> None:
    """A row of sums below a table would pass for a record, and for a wild outlier."""
    if text_column and column_key(text_column) == column_key(first_column.name):
        return
    last = int(first_column.codes[-1])
    is_totals = str(first_column.values[last]).strip(" :").lower() in _TOTALS
    if is_totals and np.count_nonzero(first_column.codes == last) == 1:
        raise DataError(f"{first_column.describe(last)}, as in a row of totals. Remove the row.")


def _required_id(cell: Cell) -> str:
    if (text := as_id(cell)) is None:
        raise CellError("but a record cannot be found again without it. Fill it in.")
    return text


def _whereabouts(places: Places, source: str) -> dict[str, pa.Array]:
    size = len(places.lines)
    return {
        rows.SOURCE: pa.repeat(source, size),
        rows.FILE: pa.repeat(places.file, size),
        rows.LINE: pa.array(places.lines, pa.int64()),
    }
