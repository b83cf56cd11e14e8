"""DP-SGD (Abadi et al., 2016) on flat weights, whatever gives the clipped gradients."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from apple.privacy.noise import Noise
from apple.privacy.steps import learning_rates
from apple.privacy.units import Units
from apple.recipe import Recipe
from apple_kernels.scratch import Scratch

PURPOSES = ("units", "records", "gradients")
BETAS, TINY = (0.9, 0.999), 1e-8
CLIP_MARGIN = 1e-6
"""Added to a norm before it divides, as in Opacus."""

ClippedSum = Callable[[Tensor, Tensor, int, Tensor], None]
"""Given `weights_P`, `rows_B` and the step, adds the rows' clipped gradients to `sum_P`."""


@dataclass(frozen=True)
class Run:
    """All that decides a stage's steps besides its weights and its rows' values."""

    recipe: Recipe
    steps: range
    units: Units
    divisor: float
    """The expected size of a batch. It never comes from the true one."""
    noise: Callable[[str], Noise]
    """The stage's generator for each purpose."""


def clip_factors(squares_B: Tensor, clip: float) -> Tensor:
    """From each example's squared norm."""
    return (clip / (squares_B.sqrt() + CLIP_MARGIN)).clamp(max=1)


def descend(
    run: Run, start_P: Tensor, decays_P: Tensor, clipped: ClippedSum, scratch: Scratch
) -> Tensor:
    """The trained weights, on the CPU. `decays_P` says which of them decay."""
    recipe, size = run.recipe, len(start_P)
    who, which, noise = map(run.noise, PURPOSES)
    weights_P, decays_P = scratch.copy(start_P), decays_P.to(scratch.device) * recipe.weight_decay
    gradient_P, mean_P, square_P = (scratch.zeros(size) for _ in range(3))
    anchor_P = scratch.copy(start_P) if recipe.proximal else start_P
    rates = learning_rates(recipe, run.steps).tolist()
    for taken, (step, rate) in enumerate(zip(run.steps, rates, strict=True), 1):
        gradient_P.copy_(torch.from_numpy(noise.gaussian(size, step)))
        gradient_P *= recipe.noise * recipe.clip
        # An empty batch is a step like any other, or the weights would show that it was empty.
        if len(rows_B := run.units.sample(recipe.sample_rate, who, which, step)):
            clipped(weights_P, torch.from_numpy(rows_B).to(scratch.device), step, gradient_P)
        gradient_P /= run.divisor
        if recipe.proximal:
            gradient_P.add_(weights_P - anchor_P, alpha=recipe.proximal)
        weights_P.addcmul_(weights_P, decays_P, value=-rate)
        if recipe.optimizer == "sgd":
            weights_P.sub_(gradient_P, alpha=rate)
            continue
        mean_P.lerp_(gradient_P, 1 - BETAS[0])
        square_P.mul_(BETAS[1]).addcmul_(gradient_P, gradient_P, value=1 - BETAS[1])
        spread_P = (square_P / (1 - BETAS[1] ** taken)).sqrt_().add_(TINY)
        weights_P.addcdiv_(mean_P, spread_P, value=-rate / (1 - BETAS[0] ** taken))
    return weights_P.to("cpu", copy=True)
