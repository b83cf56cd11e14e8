"""Train run after run on one CPU thread. For parallel shards, call it from several processes."""

import os
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from apple_kernels.mlp import stepwise
from apple_kernels.mlp.checks import check_indices
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained

# oneDNN uses AVX-512 where MKL, on AMD's processors, does not, but a call costs some 20 µs more.
_ONEDNN_FROM_MULTIPLICATIONS = 1_500_000
_HAS_ONEDNN = (
    hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
)

_SETTINGS = (
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "ONEDNN_DEFAULT_FPMATH_MODE",
)


def fingerprint(mlp: Mlp, optimizer: Optimizer) -> str:
    parts = [
        _processor(),
        torch.backends.cpu.get_cpu_capability(),
        f"torch {torch.__version__}",
        f"revision {stepwise.REVISION}",
        *(f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ),
    ]
    return "; ".join(parts)


def train(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    for run in runs:
        check_indices(mlp, run)
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with _one_thread(), _no_denormals(), stepwise.full_precision(matmul):
        return [stepwise.train(mlp, optimizer, run, "cpu", _multiply) for run in runs]


def _multiply(left: Tensor, right: Tensor, room: Tensor) -> Tensor:
    if _HAS_ONEDNN and room.numel() * left.shape[1] >= _ONEDNN_FROM_MULTIPLICATIONS:
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(
            left, right.T, None, "none", [], ""
        )
        return product
    return torch.mm(left, right, out=room)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The libraries split their sums by the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _no_denormals() -> Iterator[None]:
    """Adam's moments of a rare input decay into denormals, on which many processors crawl."""
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


@cache
def _processor() -> str:
    """The libraries choose their code by the processor's model, not only by its instructions."""
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return f"{platform.machine()} {platform.processor()}"
    first_core = cpuinfo.read_text().partition("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    wanted = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    model = [value.strip() for name, _, value in fields if name.strip() in wanted]
    return " ".join([platform.machine(), *model])
