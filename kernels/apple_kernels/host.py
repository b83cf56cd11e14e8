"""What decides the bits of a computation on the CPU, besides its code."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

_SETTINGS = (
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "ONEDNN_DEFAULT_FPMATH_MODE",
)


def settings() -> list[str]:
    """Those variables of the environment that are set, and steer the libraries."""
    return [f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ]


@contextmanager
def one_thread() -> Iterator[None]:
    """The libraries split their sums by the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def no_denormals() -> Iterator[None]:
    """Adam's moments of a rare input decay into denormals, on which many processors crawl."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


@cache
def processor() -> str:
    """The libraries choose their code by the processor's model, not only by its instructions."""
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return f"{platform.machine()} {platform.processor()}"
    first_core = cpuinfo.read_text().partition("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    wanted = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    model = [value.strip() for name, _, value in fields if name.strip() in wanted]
    return " ".join([platform.machine(), *model])
