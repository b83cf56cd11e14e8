"""Real numbers as small whole ones, so that they too add up exactly.

A quantity has a column that says whether it is present, and one for each digit in base 128. The
digits stand at absolute places, so none depends on a scale that was fitted.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BITS, DIGITS = 7, 9
PLACES, ONES = 512, 256
"""A column's name is its quantity times PLACES, plus 0 for presence or ONES plus its place."""


@dataclass(frozen=True)
class Digits:
    names_T: NDArray[np.int64]
    values_NT: NDArray[np.int8]


def spelled(numbers_NK: NDArray[np.float64], precision_K: NDArray[np.int64]) -> Digits:
    """Each rounded to its column's count of bits. NaN is absent, and 0 is present with no digit."""
    row_M, quantity_M = np.nonzero(~np.isnan(numbers_NK))
    fraction_M, exponent_M = np.frexp(numbers_NK[row_M, quantity_M])
    bits_M = precision_K[quantity_M]
    lowest_M, shift_M = np.divmod(exponent_M - bits_M, BITS)
    whole_M = np.rint(np.ldexp(np.abs(fraction_M), bits_M)).astype(np.int64) << shift_M
    digits_MP = whole_M[:, None] >> BITS * np.arange(DIGITS) & (1 << BITS) - 1
    at, place = np.nonzero(digits_MP)

    rows = np.concatenate([row_M, row_M[at]])
    names = np.concatenate(
        [quantity_M * PLACES, quantity_M[at] * PLACES + ONES + lowest_M[at] + place]
    )
    values = np.concatenate([np.ones(len(row_M)), digits_MP[at, place] * np.sign(fraction_M[at])])
    names_T, columns = np.unique(names, return_inverse=True)
    values_NT = np.zeros((len(numbers_NK), len(names_T)), np.int8)
    values_NT[rows, columns] = values
    return Digits(names_T, values_NT)


@dataclass(frozen=True)
class Reading:
    """Columns times these give each quantity's presence, and its value in its own unit."""

    presence_TK: NDArray[np.float64]
    value_TK: NDArray[np.float64]
    unit_K: NDArray[np.float64]
    """That of its highest digit, in which no square overflows."""


def reading(names_T: NDArray[np.int64], quantities: int) -> Reading:
    quantity_T, place_T = np.divmod(names_T, PLACES)
    own_TK = quantity_T[:, None] == np.arange(quantities)
    highest_K = np.where(own_TK, place_T[:, None], 0).max(0, initial=0)
    highest_K[highest_K == 0] = ONES
    worth_T = np.ldexp(1.0 * (place_T > 0), BITS * (place_T - highest_K[quantity_T]))
    unit_K = np.ldexp(1.0, np.maximum(BITS * (highest_K - ONES), -1074))
    return Reading(1.0 * own_TK * (place_T == 0)[:, None], own_TK * worth_T[:, None], unit_K)
