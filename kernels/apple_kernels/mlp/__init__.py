"""Train many small MLPs, each to the same bits alone as among the others."""

from apple_kernels.mlp.dispatch import Backend, backend, train
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained
from apple_kernels.mlp.reference import forward

__all__ = ["Backend", "Mlp", "Optimizer", "Run", "Trained", "backend", "forward", "train"]
