"""A module of one's own, for tables and for images. It needs nothing of APPLE.

pip install ./examples/own_module
apple train risk --arch module --module gated
"""

import math

from torch import Tensor, nn


class GatedNet(nn.Module):
    """`shape` is that of one example: (width,) for a table, or (channels, height, width)."""

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 64))
        self.gate = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 128), nn.GLU(), nn.Dropout(0.1))
        self.head = nn.Linear(64, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden_BH = self.embed(inputs)
        return self.head(hidden_BH + self.gate(hidden_BH))
