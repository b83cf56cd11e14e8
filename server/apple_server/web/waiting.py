"""Holding an answer until something has ended, without holding a thread."""

import time
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from sqlmodel import Session

from apple_server.storage.store import Store

OTHER_PROCESSES_SECONDS = 0.25

Seen = TypeVar("Seen")
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for it to end.")]


async def look(store: Store, read: Callable[[Session], Seen]) -> Seen:
    def in_session() -> Seen:
        with store.db.read() as session:
            return read(session)

    return await run_in_threadpool(in_session)


async def until(
    store: Store, read: Callable[[Session], Seen], ended: Callable[[Seen], bool], seconds: float
) -> Seen:
    deadline = time.monotonic() + seconds
    while True:
        heard, seen = store.news.count, await look(store, read)
        if ended(seen) or time.monotonic() >= deadline:
            return seen
        await store.news.after(heard, min(deadline - time.monotonic(), OTHER_PROCESSES_SECONDS))
