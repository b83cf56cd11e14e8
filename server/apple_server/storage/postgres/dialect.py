"""PostgreSQL as the registry's statements expect it, which were written for SQLite.

Integers have 64 bits, text sorts by its bytes and may hold a NUL, rows come in the order of their
keys, and SQLite's functions exist.
"""

import re
from collections.abc import Callable
from typing import Any

from sqlalchemy import Column, Integer, LargeBinary, Select, String, Table
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGCompiler, PGDDLCompiler, PGTypeCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import CompileError
from sqlalchemy.ext.compiler import compiles

from apple_server.storage.columns import Veiled, escape, unescape
from apple_server.storage.database import Moment, Numbers
from apple_server.storage.postgres.veils import Veils

URL = "postgresql+apple://"
FUNCTIONS = {
    "instr": "strpos({}, {})",
    "json": "CAST({} AS JSON)",
    "json_each": "json_each_text({})",
    "json_group_array": "CAST(coalesce(json_agg({}), '[]') AS TEXT)",
    # Of an entry of the log, which is text and so may spell a NUL that no JSON here can.
    "json_extract": (
        r"(CAST(replace({}, '\u0000', '\u0001') AS JSON) #>> string_to_array(substr({}, 3), '.'))"
    ),
}


class _Text(String):
    render_bind_cast = True

    def bind_processor(self, dialect: Any) -> Callable[[Any], Any]:
        return lambda value: escape(value) if isinstance(value, str) else value

    def result_processor(self, dialect: Any, coltype: object) -> Callable[[Any], Any]:
        return lambda value: unescape(value) if isinstance(value, str) else value


class _Integer(Integer):
    """With no cast, since the driver picks the width that a value needs."""


class _Types(PGTypeCompiler):
    def visit_integer(self, type_: Any, **_: Any) -> str:
        return "BIGINT"


class _Definitions(PGDDLCompiler):
    def get_column_specification(self, column: Any, **options: Any) -> str:
        usual: str = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        return re.sub(r" VARCHAR\S*", r'\g<0> COLLATE "C"', usual.replace(" SERIAL", " BIGSERIAL"))


class _Statements(PGCompiler):
    def visit_select(self, select_stmt: Any, *rest: Any, **options: Any) -> Any:
        """Left to itself, PostgreSQL gives the rows in the order of their last updates."""
        outermost = not self.stack
        text = super().visit_select(select_stmt, *rest, **options)  # type: ignore[no-untyped-call]
        if outermost and (table := _unordered(select_stmt)) is not None:
            name = self.preparer.format_table(table)
            key = (f"{name}.{self.preparer.quote(column.name)}" for column in table.primary_key)
            return f"{text} ORDER BY {', '.join(key)}"
        return text

    def visit_function(self, func: Any, add_to_result_map: Any = None, **options: Any) -> str:
        if func.name == "json_object":
            form = f"CAST(json_build_object({', '.join(['{}'] * len(func.clauses))}) AS TEXT)"
        elif func.name == "sum" and isinstance(func.type, Integer):
            form = "CAST(sum({}) AS BIGINT)"
        elif not (form := FUNCTIONS.get(func.name, "")):
            return super().visit_function(func, add_to_result_map, **options)
        if add_to_result_map:
            add_to_result_map(func.name, func.name, (func.name,), func.type)
        return form.format(*(self.process(one, **options) for one in func.clauses))

    def visit_cast(self, cast: Any, **options: Any) -> Any:
        if isinstance(cast.type, LargeBinary) and cast.clause.type._type_affinity is String:
            # A cast would take each backslash for an escape.
            return f"convert_to({self.process(cast.clause, **options)}, 'UTF8')"
        return super().visit_cast(cast, **options)  # type: ignore[no-untyped-call]

    def order_by_clause(self, select: Any, **options: Any) -> Any:
        for term in select._order_by_clauses:
            if isinstance(getattr(term, "element", term).type.dialect_impl(self.dialect), Veiled):
                raise CompileError(f"{term} is veiled, so only Python can sort by it.")
        return super().order_by_clause(select, **options)  # type: ignore[no-untyped-call]


def _unordered(select: Select[Any]) -> Table | None:
    """The first table of a query for plain columns that asks for no order, groups or limit."""
    shaped = select._order_by_clauses or select._group_by_clauses or select._distinct
    columns = list(select.selected_columns)
    if shaped or select._has_row_limiting_clause or not all(isinstance(c, Column) for c in columns):
        return None
    table = columns[0].table
    return table if isinstance(table, Table) and table.primary_key else None


@compiles(Numbers, "postgresql")
def _numbers(element: Numbers, compiler: Any, **options: Any) -> str:
    listed = compiler.process(element.clauses, **options)
    return f"(SELECT unnest(CAST(translate({listed}, '[]', '{{}}') AS BIGINT[])))"


@compiles(Moment, "postgresql")
def _moment(element: Moment, compiler: Any, **options: Any) -> str:
    return f"to_json({compiler.process(element.clauses, **options)})"


class Dialect(PGDialect_psycopg):
    supports_statement_cache = True
    statement_compiler = _Statements  # type: ignore[assignment]
    ddl_compiler = _Definitions
    type_compiler_cls = _Types
    colspecs = {**PGDialect_psycopg.colspecs, String: _Text, Integer: _Integer}  # noqa: RUF012

    veils: Veils


registry.register("postgresql.apple", __name__, "Dialect")
