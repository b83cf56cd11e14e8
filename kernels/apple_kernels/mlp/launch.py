"""What the plain and the private variants of the fused kernel share on the host."""

import ctypes
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from apple_kernels.cuda import nvrtc
from apple_kernels.cuda.driver import Kernel
from apple_kernels.mlp import layout
from apple_kernels.mlp.layout import Layout
from apple_kernels.scratch import Scratch

_ALIGNMENT = 256
_TILE_SIZE = layout.TILE**2


class Entry(NamedTuple):
    """`Run` of cuda/run.cuh: addresses on the device, then counts."""

    weights: int
    inputs: int
    targets: int
    order: int
    rates: int
    staged: int
    state: int
    report: int
    rows: int
    length: int
    has_pixels: int


def has_hopper() -> bool:
    return (
        torch.version.cuda is not None  # AMD's cards have capabilities too
        and torch.cuda.get_device_capability() == layout.CAPABILITY
        and nvrtc.version() is not None
    )


def fingerprint(plan: Layout) -> str:
    """PyTorch computes nothing here, but its release fixes the exact build of NVRTC."""
    parts = [
        torch.cuda.get_device_name(),
        f"torch {torch.__version__}",
        f"nvrtc {nvrtc.version()}",
        f"kernel {plan.digest()}",
    ]
    return "; ".join(parts)


def rooms(scratch: Scratch, sizes: Sequence[int], zeroed: bool = False) -> list[int]:
    """The addresses of rooms of so many bytes, all in one buffer."""
    starts = [0, *accumulate(-(-size // _ALIGNMENT) * _ALIGNMENT for size in sizes)]
    buffer = scratch.empty(starts.pop() // 4)
    address = (buffer.zero_() if zeroed else buffer).data_ptr()
    return [address + start for start in starts]


def row_addresses(tensor: Tensor) -> list[int]:
    address, stride = tensor.data_ptr(), tensor.stride(0) * tensor.element_size()
    return [address + row * stride for row in range(len(tensor))]


def working_rooms(plan: Layout, rows: Sequence[int], scratch: Scratch) -> list[tuple[int, int]]:
    """`staged` and `state`, for runs of so many rows."""
    row_bytes, state_bytes = 2 * plan.staged_width, 4 * plan.blocks * plan.state_tiles * _TILE_SIZE
    found = rooms(scratch, [size for count in rows for size in (count * row_bytes, state_bytes)])
    return list(zip(found[::2], found[1::2], strict=True))


def start(
    plan: Layout, entries: Sequence[Sequence[int]], settings: ctypes.Structure, scratch: Scratch
) -> None:
    """Clusters start in order: with the longest runs first, the short ones fill the gaps."""
    table = scratch.copy(torch.from_numpy(np.array(entries, np.int64)))
    kernel = _kernel(plan, torch.cuda.current_device())
    kernel.launch(len(entries) * plan.blocks, ctypes.c_void_p(table.data_ptr()), settings)


def fetch(arena_RP: Tensor) -> list[Tensor]:
    """A tensor for each run, so that keeping one run's weights does not keep another's.

    They are ready once the scratch has closed.
    """
    return [weights_P.to("cpu", non_blocking=True) for weights_P in arena_RP]


@cache
def _kernel(plan: Layout, device_index: int) -> Kernel:
    with torch.cuda.device(device_index):
        return Kernel(plan.compile(), "train", layout.THREADS, layout.SHARED_BYTES)
