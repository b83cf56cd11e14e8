"""Load and launch compiled kernels through the CUDA driver, on PyTorch's device and stream."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from functools import cache

import torch

_FIRST_WITH_CLUSTERS = (9, 0)
_LIMIT_STACK_SIZE = 0
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14
_PROGRAMMATIC_STREAM_SERIALIZATION = 6


class DriverError(RuntimeError):
    pass


class _Attribute(ctypes.Structure):
    """`CUlaunchAttribute`."""

    _fields_ = (("name", c_int), ("value", c_uint64 * 8))


class _Launch(ctypes.Structure):
    """`CUlaunchConfig`."""

    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", c_uint),
    )


_OVERLAP = ctypes.pointer(_Attribute(_PROGRAMMATIC_STREAM_SERIALIZATION, (1,)))


class Kernel:
    """A kernel loaded on the current device for the life of the process."""

    def __init__(self, cubin: bytes, name: str, threads: int, shared_bytes: int) -> None:
        self._threads = threads
        self._shared_bytes = shared_bytes
        self._function = c_void_p()
        self._device = torch.cuda.current_device()
        # PyTorch makes its context, and binds it to this thread, only when it first needs it.
        torch.cuda.synchronize()
        self._context, module = c_void_p(), c_void_p()
        _call("cuCtxGetCurrent", byref(self._context))
        _call("cuModuleLoadData", byref(module), cubin)
        _call("cuModuleGetFunction", byref(self._function), module, name.encode())
        _call("cuFuncSetAttribute", self._function, _MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
        if torch.cuda.get_device_capability() >= _FIRST_WITH_CLUSTERS:
            _call("cuFuncSetAttribute", self._function, _NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)

    def launch(
        self, blocks: int, *arguments: c_void_p | ctypes.Structure, early: bool = False
    ) -> None:
        """Queue the kernel on the current stream.

        An `early` one may start while the one before it runs, and has to wait for it by itself.
        """
        launch = self._configured(blocks, _current_stream(self._device), early)
        pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        # A thread whose tensors all came from PyTorch's cache, as autograd's may, has none yet.
        _call("cuCtxSetCurrent", self._context)
        _call("cuLaunchKernelEx", byref(launch), self._function, pointers, None)

    def clusters_at_once(self, blocks: int) -> int:
        """How many of its clusters, of so many blocks, the device holds."""
        launch, count = self._configured(blocks, 0, early=False), c_int()
        _call("cuCtxSetCurrent", self._context)
        _call("cuOccupancyMaxActiveClusters", byref(count), self._function, byref(launch))
        return count.value

    def _configured(self, blocks: int, stream: int, early: bool) -> _Launch:
        grid, block = (blocks, 1, 1), (self._threads, 1, 1)
        return _Launch(grid, block, self._shared_bytes, stream, _OVERLAP, int(early))


class Chain:
    """Kernels of the current device, each with its blocks, that start early one after the other."""

    def __init__(self, links: Sequence[tuple[Kernel, int]]) -> None:
        self._links = links
        self._device = torch.cuda.current_device()
        self._by_stream: dict[int, list[tuple[object, c_void_p]]] = {}

    def launch(self, argument: ctypes.Structure) -> None:
        """Queue them all on their device's current stream, in far less time than one by one."""
        stream = _current_stream(self._device)
        if stream not in self._by_stream:
            self._by_stream[stream] = [
                (byref(kernel._configured(blocks, stream, early=True)), kernel._function)
                for kernel, blocks in self._links
            ]
        pointers = byref(c_void_p(ctypes.addressof(argument)))
        _call("cuCtxPushCurrent_v2", self._links[0][0]._context)
        try:
            for launch, function in self._by_stream[stream]:
                _call("cuLaunchKernelEx", launch, function, pointers, None)
        finally:
            _call("cuCtxPopCurrent_v2", None)


def zero(address: int, size: int) -> None:
    """Queue the zeroing of so many bytes of the current device, on its default stream."""
    _call("cuMemsetD8_v2", c_uint64(address), c_ubyte(0), c_size_t(size))


def stack_bytes() -> int:
    """What each thread of the current device has. It grows with the kernel that needs most."""
    size = c_size_t()
    _call("cuCtxGetLimit", byref(size), _LIMIT_STACK_SIZE)
    return size.value


def _current_stream(device_index: int) -> int:
    # Unlike `current_stream`, this builds no object. Triton's launches use it too.
    return torch._C._cuda_getCurrentRawStream(device_index)


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        message = c_char_p()
        _library().cuGetErrorString(status, byref(message))
        raise DriverError(f"{name}: {(message.value or b'unknown error').decode()} ({status})")


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
