"""Lists that page by cursor, so that no row is skipped or repeated while others come and go."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query
from sqlalchemy.orm import Mapped
from sqlmodel import Session
from sqlmodel.sql.expression import SelectOfScalar

from apple.api.base import Item, Page

Row = TypeVar("Row")


@dataclass(frozen=True)
class Window:
    limit: int
    cursor: int | None

    def rows(
        self,
        session: Session,
        query: SelectOfScalar[Row],
        key: Mapped[Any],
        newest_first: bool = False,
    ) -> tuple[list[Row], str | None]:
        if self.cursor is not None:
            query = query.where(key < self.cursor if newest_first else key > self.cursor)
        query = query.order_by(key.desc() if newest_first else key).limit(self.limit + 1)
        found = session.execute(query.add_columns(key.label("cursor"))).all()
        cursor = str(found[self.limit - 1][1]) if len(found) > self.limit else None
        return [row[0] for row in found[: self.limit]], cursor

    def page(
        self,
        session: Session,
        query: SelectOfScalar[Row],
        key: Mapped[Any],
        describe: Callable[[Session, Row], Item],
        newest_first: bool = False,
    ) -> Page[Item]:
        rows, cursor = self.rows(session, query, key, newest_first)
        return Page(items=[describe(session, row) for row in rows], next_cursor=cursor)


async def _window(
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
) -> Window:
    return Window(limit, None if cursor is None else int(cursor))


Paging = Annotated[Window, Depends(_window)]
