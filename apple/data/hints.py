"""Whether what a later upload says about a schema agrees with the schema."""

from collections.abc import Iterator

from apple.data.options import SchemaHints
from apple.data.schema import Schema, column_key
from apple.data.wording import quoted
from apple.errors import SchemaError


def check_hints(schema: Schema, hints: SchemaHints) -> None:
    """Repeating the first upload's hints is fine. Contradicting them is a SchemaError."""
    if conflicts := list(_conflicts(schema, hints)):
        raise SchemaError(
            f"The options contradict the dataset's schema: {'; '.join(conflicts)}. "
            "Leave them out, or add the files to a new dataset."
        )


def _conflicts(schema: Schema, hints: SchemaHints) -> Iterator[str]:
    roles = ("target", "text_column", "id_column", "subject_column", "source_column")
    for field in ("kind", "task", *roles):
        hinted, stored = getattr(hints, field), getattr(schema, field)
        if hinted is not None and column_key(hinted) != column_key(stored or ""):
            actual = quoted(stored) if stored else "none"
            yield f"--{field.replace('_', '-')} is {quoted(hinted)}, but the schema has {actual}"

    used = set(map(column_key, schema.used))
    for name in hints.ignore:
        if column_key(name) in used:
            yield f"--ignore names {quoted(name)}, which the schema uses"

    types = {column.key: column.type for column in schema.columns}
    if schema.target:
        types[column_key(schema.target)] = "category" if schema.task == "classify" else "number"
    untyped = set(map(column_key, (*schema.identifiers, *schema.ignored)))
    for name, hinted in hints.types.items():
        if column_key(name) not in untyped and (stored := types.get(column_key(name))) != hinted:
            actual = f"it as a {stored}" if stored else "no such feature"
            yield f"--type makes {quoted(name)} a {hinted}, but the schema has {actual}"
