"""All shards' answers to a batch at once, on a GPU."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from apple.models.features import Examples
from apple.models.scaling import FARTHEST, Scaling
from apple_kernels import grouped
from apple_kernels.mlp import Mlp

FEWEST_PRODUCTS = 2**32
"""Of rows times weights. A CPU does fewer in a tenth of a second, and needs no time to start."""


@dataclass(frozen=True)
class Voter:
    mlp: Mlp
    weights_P: torch.Tensor
    share: float
    numbers: Scaling
    target: Scaling | None


def is_worthwhile(rows: int, weights: int) -> bool:
    return rows * weights >= FEWEST_PRODUCTS and grouped.can_vote()


def fingerprint() -> list[str]:
    """What decides the bits of a vote that is left to a GPU, besides the CPU's fingerprint."""
    return [grouped.fingerprint(), f"votes from {FEWEST_PRODUCTS}"] if grouped.can_vote() else []


def vote(voters: Sequence[Voter], examples: Examples) -> NDArray[np.float64]:
    alike = defaultdict(list)
    for voter in voters:
        alike[voter.mlp].append(voter)
    rows = torch.from_numpy(examples.inputs_ND), torch.from_numpy(examples.numbers_NK)
    answers_NC = sum(grouped.vote(_jury(own), *rows).numpy() for own in alike.values())
    center = sum(voter.share * voter.target.center_K for voter in voters if voter.target)
    return np.asarray(answers_NC + center)


def _jury(voters: Sequence[Voter]) -> grouped.Jury:
    """A target's spread goes into the share, which leaves only its center to be added."""
    shares = [one.share * (one.target.spread_K.item() if one.target else 1) for one in voters]
    return grouped.Jury(
        mlp=voters[0].mlp,
        weights_SP=torch.stack([voter.weights_P for voter in voters]),
        shares_S=torch.tensor(shares, dtype=torch.float64),
        centers_SK=torch.from_numpy(np.stack([voter.numbers.center_K for voter in voters])),
        spreads_SK=torch.from_numpy(np.stack([voter.numbers.spread_K for voter in voters])),
        farthest=FARTHEST,
    )
