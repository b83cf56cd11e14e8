"""Many clients at once hold up neither each other nor an erasure."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from itertools import cycle

import pytest

from apple_server.predictions import routes
from apple_server.storage import database
from apple_server.storage.database import Database, connect
from apple_server.web import turns
from apple_server.web.turns import Turns
from tests.support.registry import ROW

READ_LOCKS = 4
"""SQLite has so many for the readers of its write-ahead log."""


def test_predictions_are_computed_one_at_a_time(registry, rows, monkeypatch):
    registry.fit(rows)
    alone, predict_rows = threading.Lock(), routes._predict_rows

    def watched(*arguments):
        assert alone.acquire(blocking=False)
        try:
            threading.Event().wait(0.01)
            return predict_rows(*arguments)
        finally:
            alone.release()

    monkeypatch.setattr(routes, "_predict_rows", watched)
    monkeypatch.setattr(turns, "TURN_SECONDS", 60)
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda _: registry.predict("risk", ROW), range(16)))
    assert answers == [answers[0]] * 16


def test_a_turn_ends_with_its_work_or_its_time_and_only_once():
    async def play():
        line, order, second_is_in = Turns(), [], asyncio.Event()

        async def slow():
            async with line.take():
                await second_is_in.wait()
            order.append("slow has left")

        async def failing():
            with pytest.raises(KeyError):  # noqa: PT012
                async with line.take():
                    second_is_in.set()
                    for _ in range(9):
                        await asyncio.sleep(0)
                    order.append("the second fails")
                    raise KeyError

        async def last():
            async with line.take():
                order.append("the third is in")

        await asyncio.wait_for(asyncio.gather(slow(), failing(), last()), 30)
        return order

    assert asyncio.run(play()) == ["slow has left", "the second fails", "the third is in"]


def test_the_log_is_emptied_among_readers_that_always_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 20)
    path = tmp_path / "registry.db"

    def begin(reader):
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM counted").fetchall()

    with ExitStack() as stack, ThreadPoolExecutor(1) as aside:
        db = stack.enter_context(closing(Database(path)))
        other, *old = (stack.enter_context(closing(connect(path))) for _ in range(1 + READ_LOCKS))
        other.execute("CREATE TABLE counted (number)")
        for reader in old:  # each on a lock of its own
            begin(reader)
            other.execute("INSERT INTO counted VALUES (1)")
        scrubbing = aside.submit(db.scrub)
        assert not wait([scrubbing], 0.5).done, "the readers of old pages are waited for"
        old[0].rollback()
        begin(other)  # on the lock that is being waited for
        for reader in old:
            reader.rollback()
        for newer, older in cycle([(old[0], other), (other, old[0])]):
            begin(newer)
            older.rollback()
            if wait([scrubbing], 0.01).done:
                break
        scrubbing.result()
        assert path.with_name("registry.db-wal").stat().st_size == 0
