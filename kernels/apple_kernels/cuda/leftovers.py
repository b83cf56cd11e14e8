"""Zero what operators and kernels have left behind on a GPU.

PyTorch keeps freed memory as it is for the next tensor, so every temporary copy of a row would
outlive its forget. So would the weights that a kernel spills from its registers to its stack, and
the rows in shared memory, which also shows what was last in the first cache.
"""

import gc
from functools import cache
from importlib.resources import files

import torch

from apple_kernels.cuda import driver, nvrtc

_THREADS = 256


def wipe() -> None:
    """Stacks, shared memory, and all of PyTorch's memory but for the values of living tensors.

    It is for the time between two tasks: no other thread may make a tensor meanwhile, and a CUDA
    graph that calls cuBLAS may not be replayed afterwards.
    """
    if not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return
    gc.collect()
    torch.cuda.synchronize()
    if torch.version.cuda and nvrtc.knows(torch.cuda.get_device_capability()):
        for kernel, blocks in _zeroers(torch.cuda.current_device(), driver.stack_bytes()):
            kernel.launch(blocks)
    if torch.cuda.get_allocator_backend() == "native":
        _zero_freed_memory()
    torch.cuda.synchronize()


def compile_zeroers(capability: tuple[int, int], stack_bytes: int, shared_bytes: int) -> bytes:
    source = (files("apple_kernels.cuda") / "leftovers.cu").read_text(encoding="utf-8")
    major, minor = capability
    sizes = f"-DSTACK_WORDS={stack_bytes // 4}", f"-DSHARED_WORDS={shared_bytes // 4}"
    return nvrtc.compile_cubin(source, {}, (f"--gpu-architecture=sm_{major}{minor}", *sizes))


def _zero_freed_memory() -> None:
    torch._C._cuda_clearCublasWorkspaces()  # they hold partial sums, and are made anew on demand
    for segment in torch.cuda.memory_snapshot():  # type: ignore[no-untyped-call]
        for block in segment["blocks"]:
            # A block can be larger than its tensor, and the rest is from an earlier one.
            living = block["requested_size"] if block["state"] == "active_allocated" else 0
            if living < block["size"]:
                driver.zero(block["address"] + living, block["size"] - living)


@cache
def _zeroers(device_index: int, stack_bytes: int) -> list[tuple[driver.Kernel, int]]:
    """Each with as many blocks as fill the card."""
    card = torch.cuda.get_device_properties(device_index)
    processors = card.multi_processor_count
    shared_bytes = card.shared_memory_per_block_optin  # type: ignore[attr-defined]
    cubin = compile_zeroers((card.major, card.minor), stack_bytes, shared_bytes)
    threads = processors * card.max_threads_per_multi_processor
    return [
        (driver.Kernel(cubin, "zero_stacks", _THREADS, 0), threads // _THREADS),
        (driver.Kernel(cubin, "zero_shared_memory", _THREADS, shared_bytes), processors),
    ]
