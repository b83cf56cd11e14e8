"""What a server and its workers use, by the operating system's count. Load does not distort it."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.service import Service

SAMPLE_SECONDS = 0.1
REST_SECONDS = 2


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    """Less what the server spends at rest in as long a time, polling for jobs."""
    read: float
    """Bytes, from files and pipes, whether or not the page cache had them."""
    written: float
    idle_memory: float
    peak_memory: float
    """The largest sum of their resident sets. A shared library counts once in each."""


def usage_of(service: Service, work: Callable[[], object]) -> Usage:
    at_rest, started = _await_rest(service), time.monotonic()
    before, memory, done = _counters(service), [_memory(service)], threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            with suppress(FileNotFoundError, ProcessLookupError):  # a thread has just ended
                memory.append(_memory(service))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
        time.sleep(REST_SECONDS)  # what the server does after it has answered counts too
    finally:
        done.set()
        sampler.join()
    cpu, read, written = (now - then for now, then in zip(_counters(service), before, strict=True))
    cpu -= at_rest * (time.monotonic() - started)
    return Usage(max(cpu, 0), read, written, memory[0], max(memory))


def _await_rest(service: Service) -> float:
    """Until no worker is starting or at work. Gives the CPU-seconds of a second at rest."""
    while True:
        before, spent = _ticks_of_workers(service), service.cpu_seconds()
        time.sleep(REST_SECONDS)
        if _ticks_of_workers(service) == before:
            return (service.cpu_seconds() - spent) / REST_SECONDS


def _ticks_of_workers(service: Service) -> list[list[str]]:
    _, *workers = _files(service, "stat")
    return [text.rpartition(")")[2].split()[11:13] for text in workers]


def _counters(service: Service) -> tuple[float, int, int]:
    counts = [dict(map(str.split, text.splitlines())) for text in _files(service, "io")]
    read, written = (sum(int(one[name]) for one in counts) for name in ("rchar:", "wchar:"))
    return service.cpu_seconds(), read, written


def _memory(service: Service) -> int:
    pages = sum(int(text.split()[1]) for text in _files(service, "statm"))
    return pages * os.sysconf("SC_PAGE_SIZE")


def _files(service: Service, name: str) -> Iterator[str]:
    for pid in (service.process.pid, *service.workers()):
        yield Path(f"/proc/{pid}/{name}").read_text()
