"""Refuse a run that does not fit its MLP, before a kernel reads past the end of a tensor."""

import math

import torch
from torch import Tensor

from apple_kernels.mlp.problem import Mlp, Optimizer, Privacy, PrivateRun, Run

OUT_OF_RANGE = "A run's order names a row, or its targets name a class, that does not exist."

# The kernel counts positions in 32 bits, and looks a few batches past the end.
_LONGEST_ORDER = 2**30
_KEY_BYTES = 32


def check_problem(mlp: Mlp, optimizer: Optimizer) -> None:
    if min(mlp.inputs, *mlp.hidden, mlp.outputs, optimizer.batch_size) < 1:
        raise ValueError("Every layer's width, and the batch size, must be at least 1.")
    if not 0 <= optimizer.proximal < math.inf:
        raise ValueError(f"The proximal term must be 0 or more, not {optimizer.proximal}.")
    if mlp.loss == "squared_error" and mlp.outputs != 1:
        raise ValueError(f"The squared error takes one output, not {mlp.outputs}.")


def check_shapes(mlp: Mlp, optimizer: Optimizer, run: Run) -> None:
    """It reads no values, so it never waits for a device."""
    rows, length = run.targets_N.numel(), run.order_M.numel()
    if rows == 0 or not 0 < length <= _LONGEST_ORDER:
        raise ValueError(f"A run needs rows, and an order of 1 to {_LONGEST_ORDER:,} of them.")
    steps = -(-length // optimizer.batch_size)
    _check_data(mlp, run)
    _expect("order_M", run.order_M, (length,), torch.int32)
    _expect("rates_T", run.rates_T, (steps,), torch.float32)


def check_privacy(privacy: Privacy) -> None:
    if not 0 < privacy.sample_rate <= 1:
        raise ValueError(
            f"The sample rate must be over 0 and at most 1, not {privacy.sample_rate}."
        )
    if not (0 < privacy.clip < math.inf and 0 <= privacy.noise < math.inf):
        raise ValueError(f"The clip must be over 0, and the noise 0 or more, unlike in {privacy}.")


def check_private_run(mlp: Mlp, run: PrivateRun) -> None:
    rows, units = run.targets_N.numel(), run.bounds_V.numel() - 1
    if not 0 <= units <= rows <= _LONGEST_ORDER:
        raise ValueError(
            f"A private run takes up to {_LONGEST_ORDER:,} rows, no more units than rows, and one "
            "more bound than units."
        )
    if not 0 < run.divisor < math.inf or run.first_step < 0:
        raise ValueError("A private run's divisor must be over 0, and its first step 0 or more.")
    if len(set(run.keys)) != len(run.keys) or any(len(key) != _KEY_BYTES for key in run.keys):
        raise ValueError(f"A private run needs three different keys of {_KEY_BYTES} bytes.")
    _check_data(mlp, run)
    _expect("members_N", run.members_N, (rows,), torch.int32)
    _expect("bounds_V", run.bounds_V, (units + 1,), torch.int32)
    _expect("rates_T", run.rates_T, (run.rates_T.numel(),), torch.float32)


def check_indices(mlp: Mlp, run: Run) -> None:
    """The fused kernel checks these itself, as it reads them."""
    if not _within(run.order_M, len(run.targets_N)):
        raise ValueError(OUT_OF_RANGE)
    if mlp.loss == "cross_entropy" and not _within(run.targets_N, mlp.outputs):
        raise ValueError(OUT_OF_RANGE)


def _check_data(mlp: Mlp, run: Run | PrivateRun) -> None:
    rows = run.targets_N.numel()
    target_type = torch.int64 if mlp.loss == "cross_entropy" else torch.float32
    _expect("weights_P", run.weights_P, (mlp.size,), torch.float32)
    _expect("inputs_ND", run.inputs_ND, (rows, mlp.inputs), torch.float32, torch.uint8)
    _expect("targets_N", run.targets_N, (rows,), target_type)


def _within(indices: Tensor, count: int) -> bool:
    return int(indices.min()) >= 0 and int(indices.max()) < count


def _expect(name: str, tensor: Tensor, shape: tuple[int, ...], *types: torch.dtype) -> None:
    if tensor.shape != shape or tensor.dtype not in types:
        raise ValueError(
            f"A run's {name} must be {' or '.join(map(str, types))} of shape {list(shape)}, "
            f"but is {tensor.dtype} of shape {list(tensor.shape)}."
        )
