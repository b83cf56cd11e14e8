"""Choose the back end that trains an MLP, by the shape and the device alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import torch

from apple_kernels.grouped import training as grouped
from apple_kernels.mlp import cpu, fused, unfused
from apple_kernels.mlp.checks import check_problem, check_shapes
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained


@dataclass(frozen=True)
class Backend:
    name: str
    fingerprint: str
    """All that can change the bits of a run, besides the problem and the run themselves."""


class _Trainer(Protocol):
    def fingerprint(self, mlp: Mlp, optimizer: Optimizer) -> str: ...

    def train(self, mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]: ...


_TRAINERS: dict[str, _Trainer] = {"cpu": cpu, "fused": fused, "grouped": grouped, "torch": unfused}


def backend(mlp: Mlp, optimizer: Optimizer, device: Literal["cpu", "cuda"]) -> Backend:
    """The back end that `train` uses for this problem."""
    name = _choose(mlp, device)
    return Backend(name, _TRAINERS[name].fingerprint(mlp, optimizer))


def train(
    mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run], device: Literal["cpu", "cuda"]
) -> list[Trained]:
    """Train each run to the same bits as if it were alone. Its tensors may be on any device."""
    check_problem(mlp, optimizer)
    for run in runs:
        check_shapes(mlp, optimizer, run)
    trainer = _TRAINERS[_choose(mlp, device)]
    return trainer.train(mlp, optimizer, runs) if runs else []


def _choose(mlp: Mlp, device: Literal["cpu", "cuda"]) -> str:
    if device == "cpu":
        return "cpu"
    if not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA GPU here. Train on the CPU instead.")
    if fused.can_train(mlp):
        return "fused"
    return "grouped" if grouped.can_train(mlp) else "torch"
