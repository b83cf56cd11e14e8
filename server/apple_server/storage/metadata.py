"""The tables of every feature, whichever of them this process has imported."""

from functools import cache
from importlib import import_module
from pathlib import Path

from sqlalchemy import Table

from apple_server.storage import tables


@cache
def every_table() -> tuple[Table, ...]:
    """Each after those that it refers to."""
    for module in Path(__file__).parents[1].glob("*/tables.py"):
        import_module(f"apple_server.{module.parent.name}.tables")
    return tuple(tables.Table.metadata.sorted_tables)
