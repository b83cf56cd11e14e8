"""From scores to probabilities: each is a power of its score, with a soft floor at nothing.

A score estimates a probability already, but strays below 0 and is seldom sure enough. The order of
the classes stays as it is.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SOFTNESSES = (0.003, 0.006, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.4)
LOWEST = -30
"""In softnesses. Below it all scores are alike, so that no probability is 0 before its power."""
POWERS, HALVINGS = (1 / 64, 32.0), 10


@dataclass(frozen=True)
class Calibration:
    softness: float
    power: float

    def probabilities(self, scores_NC: NDArray[np.float64]) -> NDArray[np.float64]:
        weights_NC = np.exp(self.power * _log_ratios(scores_NC, self.softness))
        return np.asarray(weights_NC / weights_NC.sum(1, keepdims=True))


def calibrate(
    scores_MC: NDArray[np.float64], truth_M: NDArray[np.int64], shares_M: NDArray[np.float64]
) -> tuple[Calibration, float]:
    """The best, and its log loss. Each score must come from a fit without its row."""
    rows, classes = scores_MC.shape
    truth_MC = np.eye(classes)[truth_M]
    # As if one more row had been a guess, or a sample with no mistake would make it certain.
    guess_C = (shares_M @ truth_MC * rows + 1 / classes) / (rows + 1)
    wanted_MC = (truth_MC * rows + guess_C) / (rows + 1)
    losses = {}
    for softness in SOFTNESSES:
        ratios_MC = _log_ratios(scores_MC, softness)
        given, (low, high) = shares_M @ (wanted_MC * ratios_MC).sum(1), POWERS
        for _ in range(HALVINGS):  # the loss is convex in the power
            power = math.sqrt(low * high)
            total_M = (weights_MC := np.exp(power * ratios_MC)).sum(1)
            slope = shares_M @ ((weights_MC * ratios_MC).sum(1) / total_M) - given
            low, high = (power, high) if slope < 0 else (low, power)
        losses[Calibration(softness, power)] = float(shares_M @ np.log(total_M) - power * given)
    return min(losses.items(), key=lambda pair: pair[1])


def _log_ratios(scores_NC: NDArray[np.float64], softness: float) -> NDArray[np.float64]:
    """Of each floored score to the row's highest."""
    floored_NC = np.log(np.logaddexp(0, np.maximum(scores_NC / softness, LOWEST)))
    return np.asarray(floored_NC - floored_NC.max(1, keepdims=True))
