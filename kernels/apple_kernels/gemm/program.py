"""A file of kernels built on `gemm.cuh`: compiled for its constants, and launched by name."""

import ctypes
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from importlib.resources import files
from math import ceil
from pathlib import PurePosixPath

import torch

from apple_kernels.cuda import nvrtc
from apple_kernels.cuda.driver import Kernel
from apple_kernels.gemm.product import BLOCKS, THREADS, Product

PLAIN_THREADS = 128
"""In a block of a kernel that is no product."""

_OPTIONS = ("--gpu-architecture=sm_90a", "--std=c++17", "--use_fast_math", "-default-device")


def runs_here(device: torch.device | None = None) -> bool:
    if torch.version.cuda is None:  # AMD's cards have capabilities too
        return False
    index = None if device is None else device.index
    return _runs_on(torch.cuda.current_device() if index is None else index)


@cache
def _runs_on(device_index: int) -> bool:
    is_hopper = torch.cuda.get_device_capability(device_index) == (9, 0)
    return is_hopper and nvrtc.version() is not None


class Program:
    """A file of the package, then its headers. Product `some_name` is `SomeNameProduct` there."""

    def __init__(
        self,
        package: str,
        constants: Mapping[str, int],
        products: Mapping[str, Product],
        sources: Sequence[str] = ("kernels.cu",),
    ) -> None:
        lines = [f"constexpr int {name} = {value:d};\n" for name, value in constants.items()]
        for name, product in products.items():
            lines.append(product.declaration(f"{name.title().replace('_', '')}Product"))
        own = {name: (files(package) / name).read_text(encoding="utf-8") for name in sources}
        self._source = own.pop(sources[0])
        self._headers = {
            "gemm.cuh": (files("apple_kernels.gemm") / "gemm.cuh").read_text(encoding="utf-8"),
            "plan.cuh": "".join(lines),
            **{PurePosixPath(name).name: text for name, text in own.items()},
        }
        self._products = products
        self._kernels: dict[tuple[str, int], Kernel] = {}

    @cached_property
    def cubin(self) -> bytes:
        return nvrtc.compile_cubin(self._source, self._headers, _OPTIONS)

    @property
    def digest(self) -> str:
        """Of all that the compiler is given."""
        program = (*_OPTIONS, self._source, *self._headers.values())
        return hashlib.sha256("\0".join(program).encode()).hexdigest()[:16]

    @property
    def fingerprint(self) -> str:
        """On this GPU. PyTorch's release fixes the exact build of NVRTC."""
        compiler = f"torch {torch.__version__}; nvrtc {nvrtc.version()}"
        return f"{torch.cuda.get_device_name()}; {compiler}; program {self.digest}"

    def multiply(self, name: str, tiles: int, call: ctypes.Structure, early: bool = False) -> None:
        """Queue a product. Its blocks take the tiles in turn."""
        kernel = self.kernel(name, THREADS, self._products[name].shared_bytes)
        kernel.launch(min(tiles, BLOCKS), call, early=early)

    def launch(self, name: str, threads: int, call: ctypes.Structure, early: bool = False) -> None:
        """Queue a plain kernel, with at least so many threads."""
        kernel = self.kernel(name, PLAIN_THREADS, 0)
        kernel.launch(ceil(threads / PLAIN_THREADS), call, early=early)

    def kernel(self, name: str, threads: int, shared_bytes: int) -> Kernel:
        key = (name, torch.cuda.current_device())
        if key not in self._kernels:
            self._kernels[key] = Kernel(self.cubin, name, threads, shared_bytes)
        return self._kernels[key]
