"""How good predictions are."""

import numpy as np
from numpy.typing import NDArray

from apple.api.predictions import Scores


def score_classes(
    probabilities_NC: NDArray[np.float64], truth_N: NDArray[np.int64], classes: tuple[str, ...]
) -> Scores:
    right_N = probabilities_NC.argmax(1) == truth_N
    given_N = probabilities_NC[np.arange(len(truth_N)), truth_N]
    present = np.unique(truth_N).tolist()
    areas = [_auroc(probabilities_NC[:, c], truth_N == c) for c in present if len(present) > 1]
    return Scores(
        records=len(truth_N),
        accuracy=right_N.mean(),
        auroc=sum(areas) / len(areas) if areas else None,
        log_loss=-np.log(np.maximum(given_N, np.finfo(np.float64).eps)).mean(),
        recall={classes[c]: right_N[truth_N == c].mean() for c in present},
    )


def score_values(predicted_N: NDArray[np.float64], truth_N: NDArray[np.float64]) -> Scores:
    error, variance = np.square(predicted_N - truth_N).mean(), truth_N.var()
    r2 = 1 - error / variance if np.ptp(truth_N) else None
    return Scores(records=len(truth_N), rmse=np.sqrt(error), r2=r2)


def score_documents(bits_N: NDArray[np.float64], characters_N: NDArray[np.int64]) -> Scores:
    bits = bits_N.sum() / characters_N.sum()
    return Scores(records=len(bits_N), perplexity=2**bits, bits_per_character=bits)


def _auroc(scores_N: NDArray[np.float64], positive_N: NDArray[np.bool_]) -> float:
    """The chance that a positive outscores a negative, a tie counting half."""
    positives, negatives = scores_N[positive_N], np.sort(scores_N[~positive_N])
    beaten = np.searchsorted(negatives, positives, "left")
    not_above = np.searchsorted(negatives, positives, "right")
    return float((beaten + not_above).sum() / (2 * len(positives) * len(negatives)))
