"""A pool of warm worker processes whose tasks stream results and can be stopped.

The standard library's pools can do neither, and a forget must be able to end a training.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Protocol

from apple_server.workers.messages import Failed, Stop, Yielded
from apple_server.workers.worker import Value, Worker, WorkerLostError

__all__ = ["Overseer", "Pool", "Task", "Value", "WorkerLostError"]

POLL_SECONDS = 0.02
GRACE_SECONDS = 1.0
"""How long a task has to reach its next yield before its process is killed."""

Task = Callable[[], Iterator[Value]]


class Overseer(Protocol):
    @property
    def lane(self) -> str | None:
        """Tasks in a lane wait only for that lane's, and get further workers if need be."""

    def check(self) -> None:
        """Raises if the work should stop."""

    def spent(self, cpu_seconds: float) -> None: ...


class Pool:
    keeps = True
    """Whether its workers may keep rows between tasks."""

    def __init__(self, size: int, preload: tuple[str, ...]) -> None:
        self._size, self._preload = size, preload
        self._lock = threading.Lock()
        self._all: set[Worker] = set()
        self._idle: list[Worker] = []
        self._turns: dict[str | None, deque[object]] = defaultdict(deque)
        self._lanes: dict[Worker, str | None] = {}
        """Of those at work."""

    @property
    def size(self) -> int:
        return self._size

    def warm(self) -> None:
        with self._lock:
            while len(self._all) < self.size:
                self._idle.append(self._spawn())

    def pids(self) -> list[int]:
        with self._lock:
            return [worker.pid for worker in self._all]

    def run(
        self, tasks: Iterable[Task[Value]], overseer: Overseer | None = None
    ) -> Iterator[Value]:
        """Yields what the tasks yield, as it comes. When it ends, none of them is running."""
        waiting, caller = deque(tasks), object()
        lane = overseer.lane if overseer else None
        busy: dict[Connection, Worker] = {}
        try:
            while waiting or busy:
                while waiting and (worker := self._take(caller, lane)):
                    busy[worker.connection] = worker
                    worker.send(waiting.popleft())
                for connection in wait(list(busy), POLL_SECONDS):
                    assert isinstance(connection, Connection)
                    message = busy[connection].receive()
                    if isinstance(message, Yielded):
                        yield message.value
                        continue
                    self._give_back(busy.pop(connection))
                    if isinstance(message, Failed):
                        raise message.error
                    if overseer:
                        overseer.spent(message.cpu_seconds)
                if overseer:
                    overseer.check()
        finally:
            with self._lock, suppress(ValueError):
                self._turns[lane].remove(caller)
            self._stop(list(busy.values()))

    def call(self, task: Task[Value]) -> Value:
        """Runs a task that yields one value."""
        (value,) = self.run([task])
        return value

    def each(self, call: Callable[[], Value]) -> list[Value]:
        """A brief call in every worker, busy or not. One that gives no answer is left dead."""
        with self._lock:
            workers = list(self._all)
        answers = []
        for worker in workers:
            with suppress(WorkerLostError):
                answers.append(worker.ask(call))
        return answers

    def close(self) -> None:
        with self._lock:
            workers, self._all, self._idle = self._all, set(), []
            self._lanes.clear()
        for worker in workers:
            worker.kill()

    def _take(self, caller: object, lane: str | None) -> Worker | None:
        """Callers take turns. A task can run for hours, so a forget waits only for forgets."""
        with self._lock:
            turns = self._turns[lane]
            if caller not in turns:
                turns.append(caller)
            for dead in [worker for worker in self._idle if not worker.is_alive]:
                self._idle.remove(dead)
                self._all.remove(dead)
                dead.kill()
            at_work = sum(lane in (None, taken) for taken in self._lanes.values())
            if turns[0] is not caller or at_work >= self.size:
                return None
            turns.popleft()
            worker = self._free_worker()
            self._lanes[worker] = lane
            return worker

    def _free_worker(self) -> Worker:
        return self._idle.pop() if self._idle else self._spawn()

    def _give_back(self, worker: Worker) -> None:
        with self._lock:
            self._lanes.pop(worker, None)
            self._idle.append(worker)

    def _spawn(self) -> Worker:
        worker = Worker(self._preload)
        self._all.add(worker)
        return worker

    def _stop(self, workers: list[Worker]) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        for worker in workers:
            with suppress(WorkerLostError):
                worker.send(Stop())
        for worker in workers:
            if worker.wind_down(deadline):
                self._give_back(worker)
                continue
            worker.kill()
            with self._lock:
                self._all.discard(worker)
                self._lanes.pop(worker, None)
