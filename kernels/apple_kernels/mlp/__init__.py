"""Train many small MLPs, each to the same bits alone as among the others."""

from apple_kernels.mlp.dispatch import Backend, backend, train
from apple_kernels.mlp.problem import Keys, Mlp, Optimizer, Privacy, PrivateRun, Run, Trained
from apple_kernels.mlp.reference import forward

__all__ = [
    "Backend",
    "Keys",
    "Mlp",
    "Optimizer",
    "Privacy",
    "PrivateRun",
    "Run",
    "Trained",
    "backend",
    "forward",
    "train",
]
