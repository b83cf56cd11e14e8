"""From scores to probabilities: each is a power of its score, with a soft floor at nothing.

A score estimates a probability already, but strays below 0 and is seldom sure enough. The order of
the classes stays as it is.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SOFTNESSES = (0.025, 0.05, 0.1, 0.2, 0.4)
LOWEST = -30
"""In softnesses. Below it all scores are alike, so that no probability is 0 before its power."""
POWERS = tuple(2 ** (step / 4) for step in range(-24, 21))


@dataclass(frozen=True)
class Calibration:
    softness: float
    power: float

    def probabilities(self, scores_NC: NDArray[np.float64]) -> NDArray[np.float64]:
        weights_NC = np.exp(self.power * _log_ratios(scores_NC, self.softness))
        return np.asarray(weights_NC / weights_NC.sum(1, keepdims=True))


def calibrate(
    scores_MC: NDArray[np.float64], truth_M: NDArray[np.int64]
) -> tuple[Calibration, float]:
    """The best on a grid, and its log loss. Each score must come from a fit without its row."""
    rows, classes = scores_MC.shape
    # As if one more row had been wrong, or a sample with no mistake would make it certain.
    wanted_MC = (np.eye(classes)[truth_M] * rows + 1 / classes) / (rows + 1)
    losses = {}
    for softness in SOFTNESSES:
        ratios_MC = _log_ratios(scores_MC, softness)
        given, best = (wanted_MC * ratios_MC).sum(1).mean(), np.inf
        for power in POWERS:
            loss = np.log(np.exp(power * ratios_MC).sum(1)).mean() - power * given
            if loss > best:  # it is convex in the power
                break
            losses[Calibration(softness, power)] = best = float(loss)
    return min(losses.items(), key=lambda pair: pair[1])


def _log_ratios(scores_NC: NDArray[np.float64], softness: float) -> NDArray[np.float64]:
    """Of each floored score to the row's highest."""
    floored_NC = np.log(np.logaddexp(0, np.maximum(scores_NC / softness, LOWEST)))
    return np.asarray(floored_NC - floored_NC.max(1, keepdims=True))
