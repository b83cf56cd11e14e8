"""Sparse training: a stage keeps the inputs that say most of its own targets.

The kernels never see the other inputs, so the weights of those are exactly zero and cost nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from apple.recipe import Device
from apple_kernels import mlp as kernel


def narrowed(mlp: kernel.Mlp, sparsity: float) -> kernel.Mlp:
    """What the kernels train. Its shape follows from the recipe alone."""
    return replace(mlp, inputs=mlp.inputs - math.floor(sparsity * mlp.inputs))


def train_sparse(
    mlp: kernel.Mlp,
    sparsity: float,
    optimizer: kernel.Optimizer,
    runs: Sequence[kernel.Run],
    device: Device,
) -> list[kernel.Trained]:
    if (small := narrowed(mlp, sparsity)) == mlp:
        return kernel.train(mlp, optimizer, runs, device)
    narrow_runs, masks = [], []
    for run in runs:
        best = np.argsort(-_telling(run, mlp), kind="stable")[: small.inputs]
        kept_K = torch.from_numpy(np.sort(best))
        mask_P = torch.ones(mlp.size, dtype=torch.bool)
        first_DH = mlp.layers(mask_P)[0][0]
        first_DH[:] = False
        first_DH[kept_K] = True
        masks.append(mask_P)
        inputs_NK = run.inputs_ND.index_select(1, kept_K)
        narrow_runs.append(replace(run, weights_P=run.weights_P[mask_P], inputs_ND=inputs_NK))
    trained = kernel.train(small, optimizer, narrow_runs, device)
    return [
        replace(one, weights_P=torch.zeros(mlp.size).masked_scatter(mask_P, one.weights_P))
        for one, mask_P in zip(trained, masks, strict=True)
    ]


def _telling(run: kernel.Run, mlp: kernel.Mlp) -> NDArray[np.float64]:
    """How much of each input's variance goes with the target. No BLAS, so its order is fixed."""
    inputs_ND, targets_N = run.inputs_ND.numpy(), run.targets_N.numpy()
    mean_D = inputs_ND.mean(0, np.float64)
    if mlp.loss == "squared_error":
        together_D = (inputs_ND * targets_N[:, None]).mean(0, np.float64)
        return np.asarray(np.square(together_D - mean_D * targets_N.mean(dtype=np.float64)))
    between_D = np.zeros(mlp.inputs)
    for target, count in zip(*np.unique(targets_N, return_counts=True), strict=True):
        between_D += count * np.square(inputs_ND[targets_N == target].mean(0, np.float64) - mean_D)
    return between_D
