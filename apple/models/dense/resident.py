"""Slices that stay on the device from one training to the next."""

import ctypes
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from apple.models.architecture import Stored
from apple.models.features import Examples
from apple.recipe import Device
from apple.stash import Stash
from apple_kernels.scratch import Scratch

_RELAXED = 2
"""CU_STREAM_CAPTURE_MODE_RELAXED."""

Encode = Callable[[pa.Table], tuple[Examples, NDArray[Any]]]


@dataclass(frozen=True)
class OnDevice:
    """`Examples` with their targets, and with the inputs where the kernel reads them."""

    inputs_ND: torch.Tensor
    numbers_NK: NDArray[np.float64]
    targets_N: NDArray[Any]

    @property
    def size(self) -> int:
        return self.inputs_ND.nbytes + self.numbers_NK.nbytes + self.targets_N.nbytes

    def wipe(self) -> None:
        """From any thread, and without waiting for what another is training."""
        self.numbers_NK.fill(0)
        self.targets_N.fill(0)
        if not self.inputs_ND.is_cuda:
            self.inputs_ND.zero_()
            return
        with _beside_captures(), torch.cuda.stream(stream := _wiping(self.inputs_ND.device)):
            self.inputs_ND.zero_()
            stream.synchronize()

    def scaled(self, numbers_NK: NDArray[np.float32]) -> torch.Tensor:
        """The inputs of as many rows, with these numbers in the places left for them."""
        count, width = numbers_NK.shape
        inputs_ND = self.inputs_ND[:count]
        if width:
            with Scratch(inputs_ND.device.type) as scratch:
                inputs_ND[:, :width] = scratch.reach(torch.from_numpy(numbers_NK))
        return inputs_ND


@contextmanager
def joined(
    slices: Sequence[Stored],
    encode: Encode,
    form: Hashable,
    stash: Stash[OnDevice],
    device: Device,
) -> Iterator[tuple[OnDevice, NDArray[Any]]]:
    """A copy of the slices end to end, so that no wiping of the stash can change a training."""
    with Scratch(device) as scratch:
        whole = _gathered(slices, encode, (form, device), stash, scratch)
        yield whole, whole.targets_N


def _gathered(
    slices: Sequence[Stored], encode: Encode, form: Hashable, stash: Stash[OnDevice], into: Scratch
) -> OnDevice:
    fresh: dict[Stored, OnDevice] = {}

    def part(piece: Stored) -> OnDevice:
        if found := fresh.get(piece) or (piece.name and stash.find((piece.name, form))):
            return found
        examples, targets_N = encode(piece.read())
        inputs_ND = torch.from_numpy(examples.inputs_ND).to(into.device)
        fresh[piece] = OnDevice(inputs_ND, examples.numbers_NK, targets_N.copy())
        return fresh[piece]

    listings = stash.listings
    try:
        for piece in slices:  # without the lock, since reading may take long
            part(piece)
        with stash.lock:
            whole = _concatenated(list(map(part, slices)), into)
            if whole.inputs_ND.is_cuda:  # a wipe runs on another stream, and would not wait
                torch.cuda.current_stream().synchronize()
            for piece in [piece for piece in fresh if listings == stash.listings]:
                if piece.name:
                    kept = fresh.pop(piece)
                    stash.put((piece.name, form), kept, kept.size, kept.wipe)
        return whole
    finally:
        for unkept in fresh.values():
            unkept.wipe()


def _concatenated(parts: Sequence[OnDevice], scratch: Scratch) -> OnDevice:
    inputs = [part.inputs_ND for part in parts]
    inputs_ND = scratch.empty(sum(map(len, inputs)), inputs[0].shape[1], dtype=inputs[0].dtype)
    return OnDevice(
        torch.cat(inputs, out=inputs_ND),
        np.concatenate([part.numbers_NK for part in parts]),
        np.concatenate([part.targets_N for part in parts]),
    )


@cache
def _wiping(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]


@contextmanager
def _beside_captures() -> Iterator[None]:
    """By default, waiting for a stream breaks the CUDA graph that another thread is capturing."""
    exchange, mode = _driver().cuThreadExchangeStreamCaptureMode, ctypes.c_int(_RELAXED)
    exchange(ctypes.byref(mode))
    try:
        yield
    finally:
        exchange(ctypes.byref(mode))


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
