"""Nets that read images, shifted and flipped by the stage's stream."""

import pyarrow as pa
import torch
from torch import Tensor, nn

from apple.models import features
from apple.models.architecture import Device
from apple.models.features import Examples
from apple.models.nets.descent import Arrays, Tensors
from apple.models.nets.supervised import Supervised
from apple.streams import Stream

_PIXELS_AT_ONCE = 1 << 17


class ImageNet(Supervised[Examples]):
    """The module gets float32 [rows, channels, height, width] from 0 to 1, channels last."""

    draws = 3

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
        """What a shift uncovers repeats the edge."""
        (pixels_NHWC, targets_N), reach = data, self.recipe.shift
        if not reach and not self.recipe.flip:
            return pixels_NHWC[rows_B], targets_N[rows_B]
        shifts_B2 = draws_BK[:, :2] % (2 * reach + 1) - reach
        ys_BH, xs_BW = (
            (torch.arange(size, device=rows_B.device) + shifts_B2[:, axis, None]).clamp(0, size - 1)
            for axis, size in enumerate(self.shape[:2])
        )
        if self.recipe.flip:
            xs_BW = torch.where(draws_BK[:, 2:] % 2 == 1, xs_BW.flip(1), xs_BW)
        moved_BHWC = pixels_NHWC[rows_B[:, None, None], ys_BH[:, :, None], xs_BW[:, None, :]]
        return moved_BHWC, targets_N[rows_B]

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
