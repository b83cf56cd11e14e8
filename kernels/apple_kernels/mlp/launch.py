"""What the plain and the private variants of the fused kernel share on the host."""

import ctypes
from array import array
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from torch import Tensor

from apple_kernels.cuda import nvrtc
from apple_kernels.cuda.driver import Kernel
from apple_kernels.mlp import layout
from apple_kernels.mlp.layout import Layout
from apple_kernels.scratch import Scratch

REPORT_SIZE = 2
"""The numbers in `Report` of cuda/run.cuh."""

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
    return list(range(address, address + tensor.shape[0] * stride, stride))


def working_rooms(plan: Layout, rows: Sequence[int], scratch: Scratch) -> list[tuple[int, int]]:
    """`staged` and `state`, for runs of so many rows."""
    row_bytes, state_bytes = _room_sizes(plan)
    found = rooms(scratch, [size for count in rows for size in (count * row_bytes, state_bytes)])
    return list(zip(found[::2], found[1::2], strict=True))


def places(plan: Layout) -> int:
    """How many runs the chip trains at once."""
    return _places(plan, torch.cuda.current_device())


def start(
    plan: Layout, table: Sequence[tuple[int, ...]], settings: ctypes.Structure, scratch: Scratch
) -> None:
    """Queues a launch with a cluster for each row: an `Entry`, and what the variant adds to it."""
    words = torch.frombuffer(array("q", list(chain.from_iterable(table))), dtype=torch.int64)
    address = ctypes.c_void_p(scratch.copy(words).data_ptr())
    _kernel(plan, torch.cuda.current_device()).launch(len(table) * plan.blocks, address, settings)


@cache
def _room_sizes(plan: Layout) -> tuple[int, int]:
    """The bytes of a staged row, and of a run's state."""
    return 2 * plan.staged_width, 4 * plan.blocks * plan.state_tiles * _TILE_SIZE


@cache
def _kernel(plan: Layout, device_index: int) -> Kernel:
    with torch.cuda.device(device_index):
        return Kernel(plan.compile(), "train", layout.THREADS, layout.SHARED_BYTES)


@cache
def _places(plan: Layout, device_index: int) -> int:
    return max(_kernel(plan, device_index).clusters_at_once(plan.blocks), 1)
