"""Noticing when code reads what no seed decides: a global generator, or the clock."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

_CLOCKS = {
    *(f"{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")),
    *(f"{name}{unit}" for name in ("process_time", "clock_gettime") for unit in ("", "_ns")),
    *("localtime", "gmtime", "datetime.now", "datetime.utcnow", "datetime.today", "date.today"),
}


@contextmanager
def watching(root: str) -> Iterator[list[str]]:
    """Gives a list that names, by the end, what was read.

    Libraries read the clock to log, so only the code of the package `root` counts for that.
    """
    read: list[str] = []

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call" or frame.f_globals.get("__name__", "").partition(".")[0] != root:
            return
        if function.__module__ in ("time", None) and function.__qualname__ in _CLOCKS:
            read.append(f"the clock, with {function.__qualname__}() in {frame.f_code.co_qualname}")

    # From a fresh state, so that code which seeds them itself leaves a trace as well.
    random.random()
    np.random.random()
    python, numpy, profiler = random.getstate(), _numpy_state(), sys.getprofile()
    sys.setprofile(on_call)
    try:
        yield read
    finally:
        sys.setprofile(profiler)
    if random.getstate() != python:
        read.append("Python's `random`")
    if _numpy_state() != numpy:
        read.append("NumPy's global generator")


def _numpy_state() -> list[bytes]:
    return [np.asarray(part).tobytes() for part in np.random.get_state()]
