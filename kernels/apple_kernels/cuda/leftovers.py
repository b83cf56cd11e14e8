"""Zero what PyTorch's operators have left behind on a GPU.

PyTorch keeps freed memory as it is for the next tensor, so every temporary copy of a row would
outlive its forget.
"""

import gc

import torch

from apple_kernels.cuda import driver


def wipe() -> None:
    """All memory that PyTorch has got from the card, but for the values of living tensors.

    It is for the time between two tasks: no other thread may make a tensor meanwhile, and a CUDA
    graph that calls cuBLAS may not be replayed afterwards.
    """
    is_used = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    if not is_used or torch.cuda.get_allocator_backend() != "native":
        return
    gc.collect()
    torch.cuda.synchronize()
    torch._C._cuda_clearCublasWorkspaces()  # they hold partial sums, and are made anew on demand
    for segment in torch.cuda.memory_snapshot():  # type: ignore[no-untyped-call]
        for block in segment["blocks"]:
            # A block can be larger than its tensor, and the rest is from an earlier one.
            living = block["requested_size"] if block["state"] == "active_allocated" else 0
            if living < block["size"]:
                driver.zero(block["address"] + living, block["size"] - living)
    torch.cuda.synchronize()
