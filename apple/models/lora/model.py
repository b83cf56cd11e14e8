"""Training and asking adapters. The backbone exists once, and is in no checkpoint."""

from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from apple.backbones import computing
from apple.backbones.choice import pinned
from apple.backbones.features import width
from apple.backbones.network import Network, TextNetwork
from apple.backbones.tokens import PADDING
from apple.data.rows import pixels
from apple.models.lora.adapters import Adapted
from apple.models.nets import state
from apple.models.nets.descent import Arrays, Tensors
from apple.models.nets.supervised import Supervised
from apple.recipe import Device

Inputs = NDArray[Any]
"""Pixels as [rows, height, width, channels], or padded tokens as [rows, length]."""


class Lora(Supervised[Inputs]):
    shares_frozen = True
    clip = 1.0

    def module(self) -> nn.Module:
        network = cast(Network, state.replica(self._backbone()))
        return Adapted(network, width(self.recipe, self.schema), self.recipe.rank, self.outputs)

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Inputs:
        if not isinstance(network := self._backbone(), TextNetwork):
            return pixels(rows, self.schema).copy()
        tokens_NL = np.full((len(rows), network.tokens.most), PADDING, np.int32)
        for room_L, tokens in zip(tokens_NL, network.tokens.of(rows), strict=True):
            room_L[: len(tokens)] = tokens
        return tokens_NL

    def inputs(self, examples: Inputs, count: int | None, fitted: Arrays) -> Tensors:
        return (torch.from_numpy(examples[:count]),)

    def forward(self, module: nn.Module, inputs: Tensors) -> Tensor:
        if self.schema.kind == "text":
            longest = int((inputs[0] != PADDING).sum(1).max())
            inputs = (inputs[0][:, :longest],)
        return super().forward(module, inputs)

    def rows_in_a_pass(self, device: Device) -> int:
        return 16 if device == "cpu" else 128

    def versions(self) -> list[str]:
        return computing.versions()

    def _backbone(self) -> Network:
        return computing.shared(pinned(self.recipe), self.recipe.resolution, "cpu")
