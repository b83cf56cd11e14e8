"""The network, after Dauphin et al., "Language Modeling with Gated Convolutional Networks"."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from apple.models.documents import BOUNDARY, SYMBOLS

TAPS = 3
DILATIONS = (1, 2, 4)
"""Of the blocks, in turn. Stored models depend on both."""


def causal_conv_glu(
    inputs_BTC: Tensor, weight_OKC: Tensor, bias_O: Tensor, behind_BT: Tensor, dilation: int
) -> Tensor:
    """[B, T, O / 2]. Tap k reads the place k * dilation back, or zeros if that is too far.

    `behind_BT` says how far each place may look back: to the start of its document, or of its row.
    """
    taps = [inputs_BTC]
    for back in range(dilation, weight_OKC.shape[1] * dilation, dilation):
        taps.append(inputs_BTC.roll(back, 1) * (behind_BT >= back).unsqueeze(2))
    return functional.glu(functional.linear(torch.cat(taps, 2), weight_OKC.flatten(1), bias_O))


def reach(depth: int) -> int:
    """How many earlier bytes a prediction depends on, besides the last."""
    return (TAPS - 1) * sum(DILATIONS[block % len(DILATIONS)] for block in range(depth))


class Block(nn.Module):
    def __init__(self, width: int, dilation: int, dropout: float) -> None:
        super().__init__()
        bound = (TAPS * width) ** -0.5
        self.norm = nn.LayerNorm(width)
        self.weight = nn.Parameter(torch.empty(2 * width, TAPS, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(2 * width))
        self.dropout = nn.Dropout(dropout)
        self.dilation = dilation

    def forward(self, state_BTC: Tensor, behind_BT: Tensor) -> Tensor:
        inputs_BTC = self.norm(state_BTC)
        gated_BTC = causal_conv_glu(inputs_BTC, self.weight, self.bias, behind_BT, self.dilation)
        update_BTC: Tensor = self.dropout(gated_BTC)
        return state_BTC + update_BTC


class Network(nn.Module):
    def __init__(self, width: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, width)
        self.blocks = nn.ModuleList(
            Block(width, DILATIONS[block % len(DILATIONS)], dropout) for block in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, SYMBOLS))

    def forward(self, bytes_BT: Tensor) -> Tensor:
        """[B, T, SYMBOLS]: logits of the next byte, from the bytes of its own document alone."""
        places_T = torch.arange(bytes_BT.shape[1], device=bytes_BT.device)
        behind_BT = places_T - (places_T * (bytes_BT == BOUNDARY)).cummax(1).values
        state_BTC = self.embedding(bytes_BT)
        for block in self.blocks:
            state_BTC = block(state_BTC, behind_BT)
        logits_BTS: Tensor = self.head(state_BTC)
        return logits_BTS
