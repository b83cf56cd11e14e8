"""NVIDIA's run-time compiler, through ctypes."""

import ctypes
import sys
from collections.abc import Iterable, Mapping, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import torch


class CompileError(RuntimeError):
    pass


@cache
def version() -> str | None:
    """The compiler's version, or None where there is no compiler."""
    library = _library()
    if library is None:
        return None
    major, minor = c_int(), c_int()
    _call("nvrtcVersion", byref(major), byref(minor))
    return f"{major.value}.{minor.value}"


def knows(capability: tuple[int, int]) -> bool:
    """Whether there is a compiler for such a card."""
    if _library() is None:
        return False
    count = c_int()
    _call("nvrtcGetNumSupportedArchs", byref(count))
    _call("nvrtcGetSupportedArchs", known := (c_int * count.value)())
    major, minor = capability
    return 10 * major + minor in list(known)


def compile_cubin(source: str, headers: Mapping[str, str], options: Sequence[str]) -> bytes:
    """Machine code for the architecture that the options name. It needs no GPU."""
    program = c_void_p()
    _call(
        "nvrtcCreateProgram",
        byref(program),
        source.encode(),
        None,
        len(headers),
        _strings(headers.values()),
        _strings(headers.keys()),
    )
    try:
        try:
            _call("nvrtcCompileProgram", program, len(options), _strings(options))
        except CompileError as error:
            log = _output(program, "ProgramLog").rstrip(b"\0").decode()
            raise CompileError(f"{error}\n{log}") from None
        return _output(program, "CUBIN")
    finally:
        _call("nvrtcDestroyProgram", byref(program))


def _output(program: c_void_p, kind: str) -> bytes:
    size = c_size_t()
    _call(f"nvrtcGet{kind}Size", program, byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{kind}", program, buffer)
    return buffer.raw


def _strings(texts: Iterable[str]) -> "ctypes.Array[c_char_p]":
    encoded = [text.encode() for text in texts]
    return (c_char_p * len(encoded))(*encoded)


def _call(name: str, *arguments: object) -> None:
    library = _library()
    if library is None:
        raise CompileError("NVRTC was not found. It comes with the CUDA builds of PyTorch.")
    if status := library[name](*arguments):
        raise CompileError(f"{name}: {library.nvrtcGetErrorString(status).decode()}")


@cache
def _library() -> ctypes.CDLL | None:
    """The NVRTC of PyTorch's own CUDA release, whose code the driver is sure to accept."""
    major = torch.version.cuda.partition(".")[0] if torch.version.cuda else "13"
    name = f"libnvrtc.so.{major}"
    wheels = (path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}"))
    try:
        if path := next(wheels, None):
            # NVRTC opens this by its bare name, which the loader knows only once it is loaded.
            for builtins in path.parent.glob(f"libnvrtc-builtins.so.{major}.*"):
                ctypes.CDLL(str(builtins))
        library = ctypes.CDLL(str(path or name))
    except OSError:
        return None
    library.nvrtcGetErrorString.restype = c_char_p
    return library
