"""Low-rank updates to the queries and values of every attention layer (Hu et al., 2021)."""

from typing import Self

from torch import Tensor, nn

from apple.backbones.network import Network
from apple.errors import BackboneError

_ADAPTED = ("query", "value", "q_proj", "v_proj")
"""Releases of transformers differ in what they call them."""


class Adapter(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        update: Tensor = self.up(self.down(inputs))
        return update


class Adapted(nn.Module):
    """Takes the network over: its layers are replaced, though none of its tensors is written."""

    def __init__(self, network: Network, width: int, rank: int, outputs: int) -> None:
        super().__init__()
        # Listed first, so that checkpoints name them by their order and not by a library's paths.
        self.adapters = nn.ModuleList()
        for layer in list(network.modules()):
            for name, frozen in list(layer.named_children()):
                if name in _ADAPTED and isinstance(frozen, nn.Linear):
                    self.adapters.append(adapter := Adapter(frozen, rank))
                    setattr(layer, name, _Sum(frozen, adapter))
        if not self.adapters:
            raise BackboneError("The backbone has no attention layer to adapt. Choose --arch mlp.")
        self.network, self.head = network, nn.Linear(width, outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def train(self, mode: bool = True) -> Self:
        """The backbone keeps its dropout off."""
        return super().train(False)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs_BC: Tensor = self.head(self.network(inputs))
        return outputs_BC


class _Sum(nn.Module):
    def __init__(self, frozen: nn.Linear, adapter: Adapter) -> None:
        super().__init__()
        self.frozen, self.adapter = frozen, adapter

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.frozen(inputs) + self.adapter(inputs)
        return outputs
