"""Moving what is veiled under another veil."""

from psycopg.sql import SQL, Identifier
from sqlalchemy import Dialect

from apple_server.storage.columns import Veiled
from apple_server.storage.database import batches
from apple_server.storage.metadata import every_table
from apple_server.storage.postgres.connections import Link
from apple_server.storage.postgres.veils import Veil, Veils


def move_under(veil: Veil, link: Link, veils: Veils, dialect: Dialect) -> None:
    """The code says which columns. The catalogue would add an operator's views and copies."""
    for table in every_table():
        veiled = (one for one in table.c if isinstance(one.type.dialect_impl(dialect), Veiled))
        if names := [column.name for column in veiled]:
            _move(veil, link, veils, table.name, names)


def _move(veil: Veil, link: Link, veils: Veils, table: str, names: list[str]) -> None:
    columns = SQL(", ").join(map(Identifier, names))
    find = SQL("SELECT id, {0} FROM {1} WHERE coalesce({0}) IS NOT NULL")
    change = SQL(
        "UPDATE {1} SET ({0}) = ROW({2}) FROM unnest(%b::bigint[]{3}) AS new(id, {0}) "
        "WHERE {1}.id = new.id"
    ).format(
        columns,
        Identifier(table),
        SQL(", ").join(Identifier("new", name) for name in names),
        SQL(", %b::bytea[]") * len(names),
    )
    rows = link.execute(find.format(columns, Identifier(table)), binary=True).fetchall()
    for some in batches(rows):
        ids, *stored = zip(*some, strict=True)
        moved = ([one and veil.cover(veils.lift(one)) for one in own] for own in stored)
        link.execute(change, [list(ids), *moved])
