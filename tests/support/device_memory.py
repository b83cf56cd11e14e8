"""Calls for a worker, which look into what it holds."""

import ctypes

from apple_server.workers.kept import STASH

_WATCHED = {}


def watch_stash():
    """Keeps the tensors alive, so that their memory can be read after they have left the stash."""
    _WATCHED.clear()
    _WATCHED.update({name: kept.item for (name, _), kept in STASH._kept.items()})
    return sorted(name for name, item in _WATCHED.items() if item.inputs_ND.any())


def wiped():
    return sorted(name for name, item in _WATCHED.items() if not item.inputs_ND.any())


def count_on_device(pattern):
    """In all that PyTorch has ever got from the card, whether a tensor has it now or not."""
    import torch

    torch.cuda.synchronize()
    driver, found = ctypes.CDLL("libcuda.so.1"), 0
    for segment in torch.cuda.memory_snapshot():
        copy = ctypes.create_string_buffer(size := segment["total_size"])
        address = ctypes.c_uint64(segment["address"])
        assert not driver.cuMemcpyDtoH_v2(copy, address, ctypes.c_size_t(size))
        found += copy.raw.count(pattern)
    return found
