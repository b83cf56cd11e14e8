"""Images through two layers of random filters. A stored model depends on every detail here.

All sums are of whole numbers that their type holds exactly, so no order of adding changes a bit:
an image has the same features in any batch, and on any device.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from operator import floordiv

import numpy as np
import pyarrow as pa
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch.nn import functional

from apple.data.rows import pixels
from apple.data.schema import Schema
from apple.models.ridge import GRID
from apple.recipe import Device, Recipe
from apple.streams import Stream

LONGEST_SIDE = 32
"""A larger image is shrunk by a whole factor first."""
FIRST_MASS = 512
"""The sum of a first filter's magnitudes. It keeps roots below 512, where a root that is a few
last bits off still rounds to the same whole number."""
LARGEST_SECOND = 12
BATCH: dict[Device, int] = {"cpu": 16, "cuda": 1_024}
EXACT: dict[Device, torch.dtype] = {"cpu": torch.float32, "cuda": torch.float64}


@dataclass(frozen=True)
class Convolutions:
    recipe: Recipe
    schema: Schema
    unit: int = 45
    """The root mean square of every row."""

    @property
    def width(self) -> int:
        return len(self.regions_GS) * self.recipe.filters[1]

    @property
    def shape(self) -> tuple[int, int, int]:
        assert self.schema.image_shape
        return self.schema.image_shape

    @property
    def shrinking(self) -> tuple[int, ...]:
        return tuple(-(-side // LONGEST_SIDE) for side in self.shape[:2])

    @property
    def sides(self) -> tuple[int, ...]:
        """Once it is shrunk."""
        return tuple(map(floordiv, self.shape, self.shrinking))

    @property
    def pooling(self) -> tuple[int, ...]:
        return tuple(min(side, 2) for side in self.sides)

    @cached_property
    def first_KKCF(self) -> NDArray[np.float64]:
        """Smoothed noise, which makes finders of edges and strokes."""
        noise = self._noise("first", (7, 7, self.shape[2], self.recipe.filters[0]))
        blur = np.outer((1, 2, 1), (1, 2, 1))
        filters = _centred((sliding_window_view(noise, (3, 3), (0, 1)) * blur).sum((4, 5)))
        return np.asarray(np.rint(filters * FIRST_MASS / np.abs(filters).sum((0, 1, 2))))

    @cached_property
    def second_KKCF(self) -> NDArray[np.float64]:
        first, second = self.recipe.filters
        filters = _centred(self._noise("second", (3, 3, 2 * first, second)))
        return np.asarray(np.rint(filters * LARGEST_SECOND / np.abs(filters).max()))

    @cached_property
    def regions_GS(self) -> NDArray[np.float64]:
        """For each region of the grid, the weight of each spot."""
        spots = map(floordiv, self.sides, self.pooling)
        return np.kron(*map(_tents, spots)).astype(np.float64)

    def __call__(self, rows: pa.Table, device: Device) -> NDArray[np.int8]:
        images = torch.from_numpy(self._shrunk(pixels(rows, self.schema)))
        first, second = (
            torch.from_numpy(filters).to(device, EXACT[device])
            for filters in (self.first_KKCF, self.second_KKCF)
        )
        regions_GS, pooled = torch.from_numpy(self.regions_GS).to(device), []
        for batch_NHWC in torch.split(images, BATCH[device]):
            edges = _convolved(batch_NHWC.to(device, EXACT[device]), first)
            edges = _summed(torch.cat([edges, -edges], 3).relu_(), self.pooling).sqrt_().round_()
            shapes_NSF = _convolved(edges, second).relu_().flatten(1, 2)
            pooled.append((regions_GS @ shapes_NSF.double()).flatten(1))
        # On the host, where NumPy rounds each quotient and root correctly.
        pooled_ND = torch.cat(pooled).cpu().numpy()
        scale_N1 = self.width * self.unit**2 / np.maximum(pooled_ND.sum(1, keepdims=True), 1)
        return np.asarray(np.rint(np.sqrt(pooled_ND * scale_N1)).clip(0, 127), np.int8)

    def _shrunk(self, images_NHWC: NDArray[np.uint8]) -> NDArray[np.uint8]:
        (height, width), (down, across) = self.sides, self.shrinking
        whole = images_NHWC[:, : height * down, : width * across]
        squares = whole.reshape(len(whole), height, down, width, across, self.shape[2])
        return np.asarray(squares.sum((2, 4), np.uint32) // (down * across), np.uint8)

    def _noise(self, layer: str, shape: tuple[int, ...]) -> NDArray[np.int64]:
        return Stream("ridge", layer, self.recipe.seed).bits(math.prod(shape), 8).reshape(shape)


def _centred(filters: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.asarray(filters * filters[..., 0].size - filters.sum((0, 1, 2)))


def _tents(spots: int) -> NDArray[np.int64]:
    """Whole weights that fall from a region's middle to its neighbours' middles."""
    regions = min(GRID, spots)
    apart = (2 * np.arange(spots) + 1) * regions - (2 * np.arange(regions)[:, None] + 1) * spots
    return np.asarray(np.maximum(2 * spots - np.abs(apart), 0))


def _convolved(maps_NHWC: torch.Tensor, filters_KKCF: torch.Tensor) -> torch.Tensor:
    """As one product. A library's convolution may take a shortcut that rounds."""
    side = len(filters_KKCF)
    padded = functional.pad(maps_NHWC, (0, 0, *[side // 2] * 4))
    windows_NHWKKC = padded.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
    return windows_NHWKKC.flatten(3) @ filters_KKCF.flatten(0, 2)


def _summed(maps_NHWC: torch.Tensor, square: tuple[int, ...]) -> torch.Tensor:
    summed = functional.avg_pool2d(maps_NHWC.permute(0, 3, 1, 2), square, divisor_override=1)
    return summed.permute(0, 2, 3, 1)
