"""A vision transformer (Dosovitskiy et al., 2021) that takes the mean of its patches."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from apple.graph.schedule import Schedule
from apple.models.architecture import Lesson
from apple.models.features import Examples
from apple.models.nets.images import ImageNet

WARM_UP = 0.1
"""The share of each stage over which the rate rises, while Adam's moments are still rough."""


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.tell = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens_BTD: Tensor) -> Tensor:
        parts = self.ask(tokens_BTD).unflatten(2, (3, self.heads, -1)).unbind(2)
        queries, keys, values = (part_BTHE.transpose(1, 2) for part_BTHE in parts)
        heard_BHTE = functional.scaled_dot_product_attention(queries, keys, values)
        tokens_BTD = tokens_BTD + self.tell(heard_BHTE.transpose(1, 2).flatten(2))
        return torch.add(tokens_BTD, self.mlp(tokens_BTD))


class Transformer(nn.Module):
    def __init__(
        self,
        shape: tuple[int, int, int],
        patch: int,
        width: int,
        depth: int,
        heads: int,
        outputs: int,
    ) -> None:
        super().__init__()
        height, across, channels = shape
        self.patch, self.margins = patch, (0, -across % patch, 0, -height % patch)
        tokens = -(-height // patch) * -(-across // patch)
        self.embed = nn.Linear(patch * patch * channels, width)
        self.places = nn.Parameter(0.2 * torch.randn(tokens, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, outputs)

    def forward(self, images_BCHW: Tensor) -> Tensor:
        if any(self.margins):
            images_BCHW = functional.pad(images_BCHW, self.margins)
        grid_BYPXQC = (
            images_BCHW.permute(0, 2, 3, 1)
            .unflatten(2, (-1, self.patch))
            .unflatten(1, (-1, self.patch))
        )
        patches_BTE = grid_BYPXQC.transpose(2, 3).flatten(3).flatten(1, 2)
        tokens_BTD = self.blocks(self.embed(patches_BTE) + self.places)
        outputs_BC: Tensor = self.head(self.norm(tokens_BTD).mean(1))
        return outputs_BC


class Vit(ImageNet):
    clip = 1.0
    half = True

    def module(self) -> nn.Module:
        recipe = self.recipe
        sizes = recipe.patch, recipe.hidden[0], recipe.depth, recipe.heads
        return Transformer(self.shape, *sizes, self.outputs)

    def schedule(self, lesson: Lesson[Examples]) -> Schedule:
        steps = super().schedule(lesson)
        count = len(steps.rates_T)
        ramp_T = np.minimum(np.arange(1, count + 1) / (WARM_UP * count), 1)
        return Schedule(steps.order_M, (steps.rates_T * ramp_T).astype(np.float32))
