"""Choose the back end that trains an MLP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from apple_kernels.mlp import reference
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained


@dataclass(frozen=True)
class Backend:
    name: str
    fingerprint: str
    """All that can change the bits of a run, besides the run itself."""


def backend(mlp: Mlp, optimizer: Optimizer, device: Literal["cpu", "cuda"]) -> Backend:
    return Backend("cpu", f"cpu; torch {torch.__version__}")


def train(
    mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run], device: Literal["cpu", "cuda"]
) -> list[Trained]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return [reference.train(mlp, optimizer, run, torch.float32) for run in runs]
    finally:
        torch.set_num_threads(threads)
