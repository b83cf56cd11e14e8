"""A vision transformer (Dosovitskiy et al., 2021) that takes the mean of its patches."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from apple.graph.schedule import Schedule
from apple.models.architecture import Lesson
from apple.models.features import Examples
from apple.models.nets.images import ExportableImageNet

if TYPE_CHECKING:
    from apple.models.nets.export import Writer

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

    def onnx(self, write: "Writer", tokens: str) -> str:
        op, size = write.graph.op, self.tell.in_features // self.heads
        parts = op("Reshape", write(self.ask, tokens), np.array([0, 0, 3, self.heads, size]))
        queries, keys, values = (
            op("Transpose", op("Gather", parts, np.int64(part), axis=2), perm=order)
            for part, order in enumerate([(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)])
        )
        scores = op("Mul", op("MatMul", queries, keys), np.float32(size**-0.5))
        heard = op("Transpose", op("MatMul", op("Softmax", scores), values), perm=[0, 2, 1, 3])
        joined = op("Reshape", heard, np.array([0, 0, self.heads * size]))
        tokens = op("Add", tokens, write(self.tell, joined))
        return op("Add", tokens, write(self.mlp, tokens))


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
        self.grid = -(-height // patch), patch, -(-across // patch), patch, channels
        self.embed = nn.Linear(patch * patch * channels, width)
        self.places = nn.Parameter(0.2 * torch.randn(self.grid[0] * self.grid[2], width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, outputs)

    def forward(self, images_BCHW: Tensor) -> Tensor:
        if any(self.margins):
            images_BCHW = functional.pad(images_BCHW, self.margins)
        grid_BYPXQC = images_BCHW.permute(0, 2, 3, 1).reshape(-1, *self.grid)
        patches_BTE = grid_BYPXQC.transpose(2, 3).flatten(3).flatten(1, 2)
        tokens_BTD = self.blocks(self.embed(patches_BTE) + self.places)
        outputs_BC: Tensor = self.head(self.norm(tokens_BTD).mean(1))
        return outputs_BC

    def onnx(self, write: "Writer", images: str) -> str:
        op, (_, right, _, below) = write.graph.op, self.margins
        padded = op("Pad", images, np.array([0, 0, 0, 0, 0, 0, below, right]))
        grid = op("Reshape", op("Transpose", padded, perm=[0, 2, 3, 1]), np.array([0, *self.grid]))
        squares = op("Transpose", grid, perm=[0, 1, 3, 2, 4, 5])
        patches = op("Reshape", squares, np.array([0, len(self.places), self.embed.in_features]))
        tokens = op("Add", write(self.embed, patches), self.places.numpy())
        normed = write(self.norm, write(self.blocks, tokens))
        return write(self.head, op("ReduceMean", normed, axes=[1], keepdims=0))


class Vit(ExportableImageNet):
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
