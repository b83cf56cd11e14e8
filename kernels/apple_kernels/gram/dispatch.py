"""Choose who adds up. All give the same integers, so the choice is in no fingerprint."""

from typing import Literal

import torch
from torch import Tensor

from apple_kernels import gemm
from apple_kernels.gram import cpu, fused, reference
from apple_kernels.scratch import Scratch

MOST_ROWS = 2**17 - 1
"""So many products of two int8 fit an int32."""


def gram(values_ND: Tensor, device: Literal["cpu", "cuda"], total: Tensor | None = None) -> Tensor:
    """The lower triangle of `values.T @ values`, row by row, as int32 on the CPU.

    With a `total`, of int64 on the device, as many sums as it holds are added to it, and only
    those after them come back. Fetching a triangle takes far longer than making it.
    """
    _check(values_ND, total)
    if device == "cpu" or not values_ND.numel():
        return _rest(cpu.gram(values_ND), total)
    with Scratch(device) as scratch:
        adder = fused.gram if gemm.runs_here() else reference.gram
        return _rest(adder(scratch.reach(values_ND), scratch), total)


def _rest(sums_P: Tensor, total: Tensor | None) -> Tensor:
    if total is None:
        return sums_P.cpu()
    total += sums_P[: len(total)].to(total.device)
    return sums_P[len(total) :].cpu()


def _check(values_ND: Tensor, total: Tensor | None) -> None:
    if values_ND.dtype != torch.int8 or values_ND.dim() != 2:
        raise ValueError(
            f"The values must be a matrix of torch.int8, "
            f"but are {values_ND.dtype} of shape {list(values_ND.shape)}."
        )
    rows, width = values_ND.shape
    if rows > MOST_ROWS:
        raise ValueError(
            f"The sums of {rows:,} rows may not fit 32 bits. "
            f"Give at most {MOST_ROWS:,} at a time, and add up the results in 64."
        )
    sums = width * (width + 1) // 2
    if total is not None and (total.dtype != torch.int64 or total.dim() != 1 or len(total) > sums):
        raise ValueError(
            f"The total must be a vector of at most {sums:,} torch.int64, "
            f"but is {total.dtype} of shape {list(total.shape)}."
        )
