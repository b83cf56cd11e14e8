"""What decides the bits of a computation on the CPU, besides its code."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from apple_kernels.machine import processor

__all__ = ["no_denormals", "one_thread", "processor", "settings"]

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
