"""DP-SGD for dense layers by the fused kernel: every shard in one launch, with the same draws."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from apple.privacy.descent import PURPOSES, Run
from apple.privacy.steps import learning_rates
from apple_kernels.mlp import Keys, Mlp, Optimizer, Privacy, PrivateRun, private


def train(
    mlp: Mlp, optimizer: Optimizer, tasks: Sequence[tuple[Run, Tensor, Tensor, Tensor]]
) -> list[Tensor]:
    """A task is what `dense.train` takes: a run, its weights, inputs and targets. One recipe's."""
    recipe = tasks[0][0].recipe
    privacy = Privacy(recipe.sample_rate, recipe.clip, recipe.noise)
    return private.train(mlp, optimizer, privacy, [_described(*task) for task in tasks])


def _described(run: Run, start_P: Tensor, inputs_ND: Tensor, targets_N: Tensor) -> PrivateRun:
    units = run.units
    return PrivateRun(
        start_P,
        inputs_ND,
        targets_N,
        members_N=torch.from_numpy(units.rows_N.astype(np.int32)),
        bounds_V=torch.from_numpy(np.append(units.starts_U, len(units.rows_N)).astype(np.int32)),
        rates_T=torch.from_numpy(learning_rates(run.recipe, run.steps).astype(np.float32)),
        first_step=run.steps.start,
        divisor=run.divisor,
        keys=Keys(*(run.noise(purpose).key for purpose in PURPOSES)),
    )
