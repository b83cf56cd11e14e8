"""The session of every transaction."""

from functools import cache
from typing import Any

from sqlalchemy import Select, bindparam, inspect, select
from sqlmodel import Session


class KeyedSession(Session):
    """Its `get` builds a table's statement once. SQLAlchemy's builds it at each call."""

    def get(self, entity: Any, ident: Any, **options: Any) -> Any:
        key = ident if isinstance(ident, tuple) else (ident,)
        if any(options.values()) or self.identity_key(entity, key) in self.identity_map:
            return super().get(entity, ident, **options)
        return self.scalar(_by_key(entity), {f"key{at}": part for at, part in enumerate(key)})


@cache
def _by_key(table: type[Any]) -> Select[Any]:
    columns = enumerate(inspect(table).primary_key)
    return select(table).where(*(column == bindparam(f"key{at}") for at, column in columns))
