"""Train run after run on a GPU, for the shapes and cards that the fused kernel does not cover."""

import os
from collections.abc import Sequence

import torch

from apple_kernels.mlp import stepwise
from apple_kernels.mlp.checks import check_indices
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained

# cuBLAS repeats its bits when a stream has a workspace of its own, which PyTorch always sets. The
# workspace's size steers the choice of algorithm, and PyTorch reads it once for the whole process.
_SETTINGS = ("CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_WORKSPACE_SIZE", "NVIDIA_TF32_OVERRIDE")


def fingerprint(mlp: Mlp, optimizer: Optimizer) -> str:
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    parts = [
        f"{card.name}, {card.multi_processor_count} SMs",
        f"torch {torch.__version__}",
        f"cuda {torch.version.cuda}",
        str(torch.backends.cuda.preferred_blas_library()),
        f"revision {stepwise.REVISION}",
        *(f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ),
    ]
    return "; ".join(parts)


def train(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    for run in runs:
        check_indices(mlp, run)
    with stepwise.full_precision(torch.backends.cuda.matmul):
        return [
            stepwise.train(mlp, optimizer, run, "cuda", stepwise.multiply_in_place) for run in runs
        ]
