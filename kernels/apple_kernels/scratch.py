"""Working memory that is zeroed when the work is done."""

from typing import Self

import torch
from torch import Tensor


class Scratch:
    """Hands out tensors on one device, and zeroes them all on leaving the `with` block.

    PyTorch gives freed memory to the next caller as it is, so rows would outlive their forget.
    """

    def __init__(self, device: str) -> None:
        self.device = torch.empty(0, device=device).device
        self._tensors: list[Tensor] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for tensor in self._tensors:
            tensor.zero_()
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        tensor = torch.empty(shape, dtype=dtype, device=self.device)
        self._tensors.append(tensor)
        return tensor

    def zeros(self, *shape: int) -> Tensor:
        return self.empty(*shape).zero_()

    def copy(self, tensor: Tensor) -> Tensor:
        copy = self.empty(*tensor.shape, dtype=tensor.dtype)
        return copy.copy_(tensor.detach(), non_blocking=self.device.type == "cuda")

    def reach(self, tensor: Tensor) -> Tensor:
        """The tensor itself if it is contiguous and on this device, else a copy that is."""
        if tensor.device == self.device and tensor.is_contiguous():
            return tensor
        return self.copy(tensor)
