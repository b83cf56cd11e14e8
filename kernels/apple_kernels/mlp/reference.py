"""The MLP and its training in plain PyTorch: what every back end computes."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from apple_kernels.mlp.problem import Mlp, Optimizer, Privacy, PrivateRun, Run, Trained


def forward(mlp: Mlp, weights_P: Tensor, inputs_ND: Tensor) -> Tensor:
    """The outputs [N, outputs]: logits, or the predicted value."""
    values = inputs_ND.to(weights_P)
    if inputs_ND.dtype == torch.uint8:
        values = values / 255
    *hidden, (last_matrix, last_bias) = mlp.layers(weights_P)
    for matrix, bias in hidden:
        values = torch.addmm(bias, values, matrix).relu()
    return torch.addmm(last_bias, values, last_matrix)


def train(mlp: Mlp, optimizer: Optimizer, run: Run, dtype: torch.dtype) -> Trained:
    """Train by autograd and torch.optim, in the given precision."""
    descent, total = _Descent(mlp, optimizer, run.weights_P.to(dtype)), 0.0
    batches = torch.split(run.order_M, optimizer.batch_size)
    for rows_B, rate in zip(batches, run.rates_T.tolist(), strict=True):
        loss, gradient_P = descent.gradient(run.inputs_ND[rows_B], run.targets_N[rows_B])
        total += loss * len(rows_B)
        descent.step(gradient_P, rate)
    return Trained(descent.weights_P.detach().cpu(), total / len(run.order_M))


def train_privately(
    mlp: Mlp,
    optimizer: Optimizer,
    privacy: Privacy,
    run: PrivateRun,
    draws: Iterable[tuple[Tensor, Tensor]],
) -> Tensor:
    """DP-SGD in float64, example by example. `draws` has each step's rows and standard normals."""
    descent = _Descent(mlp, optimizer, run.weights_P.double())
    for (rows_B, normals_P), rate in zip(draws, run.rates_T.tolist(), strict=True):
        sum_P = normals_P.double() * privacy.noise * privacy.clip
        for row_1 in rows_B[:, None]:
            _, gradient_P = descent.gradient(run.inputs_ND[row_1], run.targets_N[row_1])
            sum_P += gradient_P / (gradient_P.norm() / privacy.clip).clamp(min=1)
        descent.step(sum_P / run.divisor, rate)
    return descent.weights_P.detach().cpu()


class _Descent:
    def __init__(self, mlp: Mlp, optimizer: Optimizer, start_P: Tensor) -> None:
        self.mlp, self.proximal, self.start_P = mlp, optimizer.proximal, start_P
        self.weights_P = start_P.clone().requires_grad_()
        self.decays_P = torch.zeros_like(start_P)
        for matrix, _ in mlp.layers(self.decays_P):
            matrix.fill_(optimizer.weight_decay)
        self.rule = (
            torch.optim.SGD([self.weights_P])
            if optimizer.kind == "sgd"
            else torch.optim.Adam([self.weights_P], betas=optimizer.betas, eps=optimizer.epsilon)
        )

    def gradient(self, inputs_BD: Tensor, targets_B: Tensor) -> tuple[float, Tensor]:
        """After the mean loss, whose gradient it is."""
        loss = _loss(self.mlp, forward(self.mlp, self.weights_P, inputs_BD), targets_B)
        return loss.item(), torch.autograd.grad(loss, self.weights_P)[0]

    @torch.no_grad()
    def step(self, gradient_P: Tensor, rate: float) -> None:
        self.weights_P.grad = gradient_P + self.proximal * (self.weights_P - self.start_P)
        self.weights_P *= 1 - rate * self.decays_P
        self.rule.param_groups[0]["lr"] = rate
        self.rule.step()


def _loss(mlp: Mlp, outputs_BC: Tensor, targets_B: Tensor) -> Tensor:
    if mlp.loss == "cross_entropy":
        return functional.cross_entropy(outputs_BC, targets_B)
    return 0.5 * (outputs_BC[:, 0] - targets_B).square().mean()
