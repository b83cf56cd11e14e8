"""The settings under which torch repeats its bits. Each is put back afterwards."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from apple.recipe import Device
from apple.streams import Stream
from apple_kernels import host

_CUDA_SETTINGS = ("CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_WORKSPACE_SIZE", "NVIDIA_TF32_OVERRIDE")
# cuDNN's attention sums its gradients in no fixed order.
_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_TWISTER = slice(3, 3 + 624)
"""Where the CPU generator's state, read as 64-bit words, holds those of its Mersenne Twister."""
_GENERATORS = threading.RLock()


def fingerprint(device: Device) -> list[str]:
    # Weights start on the CPU, whichever device trains them.
    parts = [host.processor(), torch.backends.cpu.get_cpu_capability(), *host.settings()]
    if device == "cuda":
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        parts += [
            f"{card.name}, {card.multi_processor_count} SMs",
            f"cuda {torch.version.cuda}",
            f"cudnn {torch.backends.cudnn.version()}",  # type: ignore[no-untyped-call]
            *(f"{name}={os.environ[name]}" for name in _CUDA_SETTINGS if name in os.environ),
        ]
    return [*parts, f"torch {torch.__version__}", f"numpy {np.__version__}"]


@contextmanager
def deterministic(poison: bool = False) -> Iterator[None]:
    """With `poison`, memory that nothing has written holds NaN, at some cost in time."""
    backends = torch.backends
    settings = [
        (import_module("torch.utils.deterministic"), "fill_uninitialized_memory", poison),
        (backends.cudnn, "benchmark", False),
        (backends.cudnn, "deterministic", True),
        (backends.cudnn.conv, "fp32_precision", "tf32"),  # type: ignore[attr-defined]
        (backends.cuda.matmul, "fp32_precision", "tf32"),
        (backends.mkldnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
        (backends.mkldnn.matmul, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
    ]
    with _GENERATORS, host.one_thread(), host.no_denormals(), ExitStack() as undo:
        for owner, name, value in settings:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        # `use_deterministic_algorithms` does the same, but spends seconds importing the compiler.
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("error")
        with sdpa_kernel(_ATTENTION), torch.enable_grad():
            yield


@contextmanager
def seeded(stream: Stream, device: Device = "cpu") -> Iterator[None]:
    """Torch's own generators follow the stream. The CPU's would keep only 32 bits of a seed."""
    cards = [torch.cuda.current_device()] if device == "cuda" else []
    with _GENERATORS, torch.random.fork_rng(cards):
        state = torch.Generator().manual_seed(0).get_state()
        state.view(torch.int64)[_TWISTER] = torch.from_numpy(stream.bits(624, 32))
        torch.set_rng_state(state)
        if cards:
            torch.cuda.manual_seed(int(stream.bits(1, 63)[0]))
        yield
