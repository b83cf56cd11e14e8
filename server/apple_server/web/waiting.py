"""Holding an answer until something has ended, without holding a thread."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from sqlmodel import Session

from apple_server.storage.database import Database

OWN_COMMITS_SECONDS = 0.005
OTHER_PROCESSES_SECONDS = 0.25

Seen = TypeVar("Seen")
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for it to end.")]


async def look(db: Database, read: Callable[[Session], Seen]) -> Seen:
    def in_session() -> Seen:
        with db.read() as session:
            return read(session)

    return await run_in_threadpool(in_session)


async def until(
    db: Database, read: Callable[[Session], Seen], ended: Callable[[Seen], bool], seconds: float
) -> Seen:
    deadline = time.monotonic() + seconds
    while True:
        commits, seen = db.commits, await look(db, read)
        if ended(seen) or time.monotonic() >= deadline:
            return seen
        look_again = min(deadline, time.monotonic() + OTHER_PROCESSES_SECONDS)
        while db.commits == commits and time.monotonic() < look_again:
            await asyncio.sleep(OWN_COMMITS_SECONDS)
