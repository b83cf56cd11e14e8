"""Calls for a worker, which look into what it holds."""

import ctypes

import numpy as np

from apple.errors import AppleError
from apple_server.workers.kept import STASH

_WATCHED = {}


def watch_stash():
    """Keeps the tensors alive, so that their memory can be read after they have left the stash."""
    _WATCHED.clear()
    _WATCHED.update({name: kept.item for (name, _), kept in STASH._kept.items()})
    return sorted(name for name, item in _WATCHED.items() if item.inputs_ND.any())


def wiped():
    return sorted(name for name, item in _WATCHED.items() if not item.inputs_ND.any())


def forms_of(pixels):
    """The bytes of a row of pixels as it is stored, and as any architecture computes with it."""
    import torch

    whole = torch.from_numpy(pixels)
    floats = [whole.to(dtype) for dtype in (torch.float32, torch.float64)]
    floats += [part for one in floats for part in (one / 255, one * (1 / 255))]
    forms = [whole, *floats, *(one.bfloat16() for one in floats)]
    return {form.view(torch.uint8).numpy().tobytes() for form in forms}


def leave_on_device(pattern, fails=False):
    """A task that drops a copy, and keeps a smaller tensor where another has been."""
    import torch

    def copy(size):
        return torch.frombuffer(bytearray(pattern.rjust(size)), dtype=torch.uint8).cuda()

    in_the_traceback = copy(len(pattern))
    copy(512)
    _WATCHED["smaller"] = torch.ones(1, device="cuda")
    yield count_on_device([pattern])
    if fails:
        raise AppleError(f"It has {len(in_the_traceback)} bytes.")


def kept_value():
    yield _WATCHED.pop("smaller").item()


def count_on_device(patterns):
    """In all that PyTorch has ever got from the card, whether a tensor has it now or not."""
    import torch

    torch.cuda.synchronize()
    driver, found = ctypes.CDLL("libcuda.so.1"), 0
    for segment in torch.cuda.memory_snapshot():
        copy = ctypes.create_string_buffer(size := segment["total_size"])
        address = ctypes.c_uint64(segment["address"])
        assert not driver.cuMemcpyDtoH_v2(copy, address, ctypes.c_size_t(size))
        if np.frombuffer(copy, np.uint64).any():
            found += sum(map(copy.raw.count, patterns))
    return found
