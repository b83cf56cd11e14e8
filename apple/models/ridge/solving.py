"""From sums to weights. It is the one step that rounds, and it reads nothing but the sums."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from apple.errors import RecipeError
from apple.models.ridge.digits import reading
from apple.models.ridge.sums import Sums, triangle
from apple.models.scaling import Scaling

NUMBERS_PENALTY = 4.0
"""On the straight line through each standardised number, which a few dozen rows can afford."""
FLATTEST = 1e-5
"""A number whose spread is less than this share of its size has no line: rounding would draw it."""


@dataclass(frozen=True)
class Solution:
    numbers: Scaling
    weights_WC: NDArray[np.float64]
    """For a constant 1, the features, and the standardised numbers."""
    unseen_MC: NDArray[np.float64]
    """The scores that the sample's rows would have got from a fit without them."""
    error: float


@dataclass(frozen=True)
class _Equations:
    """Over the columns that are not all 0. Only the lower triangle is filled in."""

    used_W: NDArray[np.bool_]
    left_UU: torch.Tensor
    right_UC: torch.Tensor
    numbers: Scaling
    unit_C: NDArray[np.float64]


def solve(sums: Sums, classes: int, penalties: list[float]) -> Solution:
    """With the penalty that does best on the sample. No classes means one value to regress on."""
    sample, equations = sums.sample, _equations(sums, classes)
    rows_MW = np.concatenate([sample.features_MD, equations.numbers.apply(sample.numbers_MK)], 1)
    rows_MU = torch.from_numpy(rows_MW.astype(np.float32, copy=False)[:, equations.used_W])
    wanted_MC = np.eye(classes)[sample.targets_M] if classes else sample.targets_M[:, None]
    wanted_MC = wanted_MC / equations.unit_C
    features = int(equations.used_W[: sample.features_MD.shape[1]].sum())
    diagonal_U = equations.left_UU.diagonal()
    plain_U, records = diagonal_U.clone(), float(diagonal_U[0])

    def attempt(penalty: float) -> Solution:
        diagonal_U[1:features] = plain_U[1:features] + penalty
        diagonal_U[features:] = plain_U[features:] + NUMBERS_PENALTY + FLATTEST * records
        # Transposed, it lies as LAPACK wants it.
        upper_UU, failed = torch.linalg.cholesky_ex(equations.left_UU.T, upper=True)
        if failed:
            raise RecipeError(
                "A penalty is too small for these records. Train again with larger --penalties."
            )
        halfway_UC = torch.linalg.solve_triangular(upper_UU.T, equations.right_UC, upper=False)
        weights_UC = torch.linalg.solve_triangular(upper_UU, halfway_UC, upper=True)
        whitened_UM = torch.linalg.solve_triangular(upper_UU.float().T, rows_MU.T, upper=False)
        leverage_M = (whitened_UM.square_().sum(0).numpy() * sample.copies_M).clip(0, 0.99)
        missed_MC = wanted_MC - (rows_MU.double() @ weights_UC).numpy()
        missed_MC /= 1 - leverage_M[:, None]
        weights_WC = np.zeros((len(equations.used_W), weights_UC.shape[1]))
        weights_WC[equations.used_W] = weights_UC.numpy() * equations.unit_C
        unseen_MC = (wanted_MC - missed_MC) * equations.unit_C
        error = np.square(missed_MC).sum() / (np.square(wanted_MC - wanted_MC.mean(0)).sum() or 1)
        return Solution(equations.numbers, weights_WC, unseen_MC, float(error))

    return min(map(attempt, penalties), key=lambda solution: solution.error)


def _equations(sums: Sums, classes: int) -> _Equations:
    count, width = sums.sample.numbers_MK.shape[1], sums.mixed_TD.shape[1]
    read = reading(sums.names_T, count + (classes or 1))
    mixed_TD, digits_TT = sums.mixed_TD.astype(np.float64), sums.digits_TT.astype(np.float64)
    presence_TK, value_TK = read.presence_TK[:, :count], read.value_TK[:, :count]
    outputs_TC = (read.presence_TK if classes else read.value_TK)[:, count:]

    def total(one_TK: NDArray[Any], other_TK: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray((one_TK * (digits_TT @ other_TK)).sum(0))

    present_K = np.maximum(total(presence_TK, presence_TK), 1)
    center_K = total(presence_TK, value_TK) / present_K
    square_K = total(value_TK, value_TK) / present_K
    spread_K = np.sqrt(np.maximum(square_K - center_K**2, 0))
    spread_K[spread_K <= FLATTEST * np.sqrt(square_K)] = 0
    standard_TK = (value_TK - presence_TK * center_K) / np.where(spread_K, spread_K, np.inf)

    left_WW = np.zeros((width + count, width + count))
    left_WW[:width, :width][triangle(width)] = sums.features_P
    left_WW[width:] = standard_TK.T @ np.concatenate([mixed_TD, digits_TT @ standard_TK], 1)
    right_WC = np.concatenate([mixed_TD.T, standard_TK.T @ digits_TT]) @ outputs_TC
    if not (used_W := left_WW.diagonal() > 0).all():
        left_WW, right_WC = left_WW[np.ix_(used_W, used_W)], right_WC[used_W]
    unit_K, unit_C = np.split(read.unit_K, [count])
    numbers = Scaling(center_K * unit_K, spread_K * unit_K)
    left_UU, right_UC = map(torch.from_numpy, (left_WW, right_WC))
    return _Equations(used_W, left_UU, right_UC, numbers, unit_C)
