"""Marks for the tests of kernels that are compiled for Hopper."""

import sys

import pytest
import torch

needs_nvrtc = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC's wheel is for Linux")


def on_hopper(test):
    other_card = torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0)
    return pytest.mark.gpu(pytest.mark.skipif(other_card, reason="needs a Hopper GPU")(test))


def cached_device_memory():
    """Takes every small block that PyTorch has cached, and clears it once it is read."""
    blocks = [torch.empty(256, dtype=torch.int16, device="cuda") for _ in range(16_384)]
    found = torch.cat(blocks).cpu()
    torch._foreach_zero_(blocks)
    return found
