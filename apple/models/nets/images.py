"""Nets that read images, augmented by the stage's stream."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from apple.models import features
from apple.models.checkpoint import Checkpoint
from apple.models.features import Examples
from apple.models.nets import augmentation
from apple.models.nets.descent import Arrays, Tensors
from apple.models.nets.supervised import Supervised
from apple.models.scaling import Scaling
from apple.recipe import Device
from apple.streams import Stream

if TYPE_CHECKING:
    from apple.export.graph import Graph

_PIXELS_AT_ONCE = 1 << 17


class ImageNet(Supervised[Examples]):
    """The module gets float32 [rows, channels, height, width] from 0 to 1, channels last."""

    draws = augmentation.DRAWS

    @property
    def shape(self) -> tuple[int, int, int]:
        assert self.schema.image_shape
        return self.schema.image_shape

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Examples:
        return features.encode(rows, self.recipe, self.schema)

    def inputs(self, examples: Examples, count: int | None, fitted: Arrays) -> Tensors:
        return (torch.from_numpy(examples.inputs_ND[:count]).view(-1, *self.shape),)

    def rows_in_a_pass(self, device: Device) -> int:
        room = _PIXELS_AT_ONCE * (1 if device == "cpu" else 128)
        return min(max(room // (self.shape[0] * self.shape[1]), 1), 2048)

    def batch(self, data: Tensors, rows_B: Tensor, draws_BK: Tensor) -> Tensors:
        (pixels_NHWC, targets_N), recipe = data, self.recipe
        pixels_BHWC = augmentation.moved(pixels_NHWC, rows_B, draws_BK, recipe.shift, recipe.flip)
        return augmentation.warped(pixels_BHWC, draws_BK, recipe.warp), targets_N[rows_B]

    def specimen(self) -> Tensors:
        """Seven images of noise, over and over."""
        height, width, channels = self.shape
        noise = torch.from_numpy(Stream("specimen").bits(7 * height * width * channels, 8))
        pixels_7HWC = noise.to(torch.uint8).view(7, *self.shape)
        return pixels_7HWC[torch.arange(self.recipe.batch_size) % 7], self.made_up_targets()

    def forward(self, module: nn.Module, inputs: Tensors) -> Tensor:
        return super().forward(module, (self.prepared(inputs[0]),))

    def prepared(self, pixels_BHWC: Tensor) -> Tensor:
        return (pixels_BHWC / 255).permute(0, 3, 1, 2)


class ExportableImageNet(ImageNet):
    """Its module is made of layers that `export.Writer` knows."""

    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        from apple.models.nets.export import Writer  # here, so that training loads no onnx

        pixels = graph.cast(graph.input("pixels", np.uint8, self.shape), np.float32)
        images = graph.op("Transpose", graph.op("Div", pixels, np.float32(255)), perm=[0, 3, 1, 2])
        answers = []
        for shard in shards:
            outputs = Writer(graph, int8)(self.loaded(shard), images)
            if self.schema.task == "classify":
                answers.append(graph.op("Softmax", outputs, axis=1))
            else:
                target = Scaling.stored(shard, "target")
                spread = graph.op("Mul", graph.cast(outputs, np.float64), target.spread_K)
                answers.append(graph.op("Add", spread, target.center_K))
        return answers

    def onnx_inputs(self, examples: Examples) -> dict[str, NDArray[Any]]:
        return {"pixels": examples.inputs_ND.reshape(-1, *self.shape)}
