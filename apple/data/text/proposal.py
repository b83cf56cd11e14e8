"""The schema that the text of a first upload suggests."""

from collections.abc import Sequence

from apple.data.options import Note, ReadOptions, SchemaHints
from apple.data.schema import USUAL_TEXT_COLUMN, Schema, column_key
from apple.data.tables.proposal import checked_names, propose_for_tables
from apple.data.tables.table import Table, the_columns
from apple.data.wording import listed, quoted
from apple.errors import SchemaError


def propose_for_text(
    tables: Sequence[Table], hints: SchemaHints, options: ReadOptions, note: Note
) -> Schema:
    """`tables` leaves out the files of plain text, and so may be empty."""
    if set(map(column_key, hints.types)) - {column_key(hints.target or "")}:
        raise SchemaError("A text dataset has no features to give a type. Leave --type out.")
    is_unconfirmed = options.columns and not hints.text_column
    if tables:
        hints = _with_text_column(tables, hints, options, note)
    if not are_documents(hints):
        schema = propose_for_tables(tables, hints, options, note)
        if is_unconfirmed:
            _check_not_swapped(tables[0].file, schema)
        return schema
    roles = ("target", "id_column", "subject_column", "source_column")
    return Schema.checked(
        {
            "kind": "text",
            "task": "generate",
            "text_column": hints.text_column or USUAL_TEXT_COLUMN,
            "ignored": hints.ignore,
            **{role: getattr(hints, role) for role in roles},
        }
    )


def are_documents(hints: SchemaHints) -> bool:
    return hints.task == "generate" or (hints.task is None and hints.target is None)


def _is_prose(text: str) -> bool:
    return text.count(" ") >= 3


def _check_not_swapped(file: str, schema: Schema) -> None:
    """As the names of classes, the texts would outlive every forget."""
    if 2 * sum(map(_is_prose, schema.classes)) > len(schema.classes):
        raise SchemaError(
            f"{file}: the target {quoted(schema.target)} looks like the text. Check the order of "
            "--columns; if it is right, pass --text-column."
        )


def _with_text_column(
    tables: Sequence[Table], hints: SchemaHints, options: ReadOptions, note: Note
) -> SchemaHints:
    """The text is the column that is named, or the one that is left. Any others are ignored."""
    names = checked_names(tables, hints, options)
    taken = set(map(column_key, hints.names))
    left = [names[key] for key in sorted(names.keys() - taken)]
    if hints.text_column is None and len(left) != 1:
        target = "" if hints.target else ", and the one to predict, if any, with --target"
        raise SchemaError(
            f"{tables[0].file}: name the column that holds the text with --text-column{target}. "
            + the_columns(names.values(), 100)
        )
    text_column = names[column_key(hints.text_column)] if hints.text_column else left.pop()
    if hints.text_column is None and not options.columns and _is_prose(text_column):
        # As a column's name it would be lost as a record, and outlive every forget.
        raise SchemaError(
            f"{tables[0].file}: {quoted(text_column)} looks like a text, not like a header. If the "
            "file has no header, name its columns with --columns; otherwise pass --text-column."
        )
    if left:
        note(
            f"ignored the columns {listed(left)}; to forget by one of them, "
            "make it an --id-column, a --subject-column or a --source-column"
        )
    settled = {"kind": "text", "text_column": text_column, "ignore": (*hints.ignore, *left)}
    return hints.model_copy(update=settled)
