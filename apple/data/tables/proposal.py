"""The schema that the tables of a first upload suggest."""

import re
from collections.abc import Sequence

from apple.data.cells import Cells
from apple.data.classes import MAX_CLASSES, Labels, proposed_classes
from apple.data.hints import check_hints
from apple.data.options import Note, ReadOptions, SchemaHints
from apple.data.schema import Column, ColumnType, Schema, Task, column_key
from apple.data.tables.notation import Notation
from apple.data.tables.records import refuse_totals
from apple.data.tables.survey import Survey
from apple.data.tables.table import Table, no_rows, the_columns
from apple.data.wording import listed, quoted
from apple.errors import SchemaError

_FEW = 20
"""A target with at most this many different whole numbers is taken for classes."""


def propose_for_tables(
    tables: Sequence[Table], hints: SchemaHints, options: ReadOptions, note: Note
) -> Schema:
    if hints.target is None:
        found = dict.fromkeys(name for table in tables for name in table.names)
        raise SchemaError(
            f"{tables[0].file}: name the column to predict with --target. {the_columns(found, 100)}"
        )
    names = checked_names(tables, hints, options)
    target_key = column_key(hints.target)
    target = names[target_key]
    identifiers = (hints.id_column, hints.subject_column, hints.source_column)
    roles = (target, hints.text_column, *identifiers, *hints.ignore)
    # In the order of their keys, so that the order of a file's columns changes nothing.
    features = sorted(names.keys() - {column_key(name) for name in roles if name})
    types = {column_key(name): type for name, type in hints.types.items()}
    task = hints.task or _task_of_type(types.get(target_key), options)

    untyped = [key for key in features if key not in types]
    surveyed = untyped if task else [*untyped, target_key]
    surveys = {key: Survey(names[key], options.missing_in(key)) for key in surveyed}
    target_batches = [_survey(table, surveys, target_key, hints.text_column) for table in tables]
    types |= {key: _feature_type(surveys[key], len(features) == 1, note) for key in untyped}
    columns = [
        Column(name=names[key], type=types[key], missing=options.missing_in(key))
        for key in features
    ]

    labels: set[str] = set()
    if task != "regress":
        for table, batches in zip(tables, target_batches, strict=True):
            reader = Labels(
                options, target, Notation(table, options, columns, note).likely_category
            )
            labels.update(label for cells in batches for label in cells.parsed(reader.name))
    task = task or _task_of_values(surveys[target_key], labels, note)
    rows = sum(len(cells.codes) for batches in target_batches for cells in batches)
    if task == "classify" and len(labels) > max(_FEW, 0.9 * rows):
        note(
            f"nearly every row has a class of its own in {quoted(target)}; "
            "check --target, and the order of any --columns"
        )

    schema = Schema.checked(
        {
            "kind": hints.kind or "table",
            "task": task,
            "text_column": hints.text_column,
            "columns": columns,
            "target": target,
            "classes": proposed_classes(labels, target, options) if task == "classify" else (),
            "id_column": hints.id_column,
            "subject_column": hints.subject_column,
            "source_column": hints.source_column,
            "ignored": hints.ignore,
        }
    )
    check_hints(schema, hints)
    return schema


def checked_names(
    tables: Sequence[Table], hints: SchemaHints, options: ReadOptions
) -> dict[str, str]:
    """The columns by their keys. Those that the options speak of must be among them."""
    names = {column_key(name): name for table in reversed(tables) for name in table.names}
    file, columns = tables[0].file, the_columns(names.values(), 100)
    # A file may lack the source column, when --source stands in for it.
    wanted = dict.fromkeys(name for name in (*hints.names, *options.missing))
    if absent := [n for n in wanted if column_key(n) not in names and n != hints.source_column]:
        remedy = "Correct the name."
        if tables[0].may_lack_a_header:
            remedy = "If the file has no header, name its columns with --columns A,B,..."
        raise SchemaError(f"{file}: there is no column {listed(absent)}. {columns} {remedy}")
    return names


def _survey(
    table: Table, surveys: dict[str, Survey], target: str, text_column: str | None
) -> list[Cells]:
    """Show the table to the surveys. Returns batches of the target that hold all its classes."""
    kept: list[Cells] = []
    seen: set[str] = set()
    is_empty = True
    for columns in table.columns():
        is_empty = False
        refuse_totals(next(iter(columns.values())), text_column)
        for key, cells in columns.items():
            if key in surveys:
                surveys[key].add(cells)
        if target in columns and len(seen) <= 2 * MAX_CLASSES:
            values = set(map(repr, columns[target].values))
            kept += [] if values <= seen else [columns[target]]
            seen |= values
    if is_empty:
        raise no_rows(table.file)
    return kept


def _feature_type(survey: Survey, is_alone: bool, note: Note) -> ColumnType:
    if is_alone and survey.looks_like_free_text:
        note(
            f"column {quoted(survey.name)} looks like free text, but each value is one category; "
            "in a new dataset with --kind text, models would learn from its words"
        )
    elif survey.looks_like_an_id:
        note(
            f"column {quoted(survey.name)} looks like an id, but it is a feature; "
            "--id-column, --subject-column or --ignore would keep it out of models"
        )
    return survey.column_type(note)


def _task_of_type(type: ColumnType | None, options: ReadOptions) -> Task | None:
    if type == "date":
        raise SchemaError("The target cannot be a date. Choose another --target or --type.")
    if type == "number":
        return "regress"
    return "classify" if type == "category" or options.map_class else None


def _task_of_values(survey: Survey, labels: set[str], note: Note) -> Task:
    if survey.column_type(lambda _: None) != "number":
        return "classify"
    digits = 9 if survey.rows >= 2 * len(labels) else 1  # A short list of prices is no classes.
    are_whole = all(re.fullmatch(rf"[+-]?[0-9]{{1,{digits}}}", label) for label in labels)
    task: Task = "classify" if are_whole and len(labels) <= _FEW else "regress"
    if len(labels) > 2:
        note(f"the target {quoted(survey.name)} is a number to {task}; --task says otherwise")
    return task
