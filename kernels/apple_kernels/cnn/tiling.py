"""How a product of one level is cut among blocks. `cuda/tile.cuh` explains the words."""

import math
from dataclasses import dataclass

from apple_kernels.cnn.problem import BAND

MOST_PATCH_UNITS = 5_000
"""Of 16 bytes. Two such blocks fit a multiprocessor."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@dataclass(frozen=True)
class Crew:
    """The block that a kernel has."""

    warps: int
    resident: int
    """How many the compiler leaves registers for, on a multiprocessor."""
    quads: int = 0
    """The most for a warp. With more a full card does better, and one run alone worse."""


@dataclass(frozen=True)
class Tiling:
    images: int
    rows: int
    columns: int
    down: int
    across: int
    tiles: int
    bands: int
    """Of output channels, in a block."""
    quads: int
    octets: int
    """Of input channels, in the patch."""
    pitch: int
    plane: int

    @classmethod
    def of(
        cls,
        crew: Crew,
        windows: tuple[int, int, int],
        taps: tuple[int, int],
        octets: int,
        outputs: int,
    ) -> "Tiling":
        """The least work for a batch of so many images, rows and columns of windows."""
        batch, height, width = windows
        bands = math.gcd(outputs // BAND, crew.warps)
        in_a_turn = 4 * crew.warps // bands
        room = crew.quads * in_a_turn

        def boxed(images: int, rows: int, columns: int) -> Tiling:
            # Neither a quad that runs on into the next row nor a pixel's octets meet in a bank.
            pitch = _raised(2 * columns + taps[1] - 1, columns, 4 if columns % 4 else 1)
            plane = _raised(images * (2 * rows + taps[0] - 1) * pitch, ceil_div(8, octets), 8)
            down, across = ceil_div(height, rows), ceil_div(width, columns)
            tiles = ceil_div(batch, images) * down * across
            quads = ceil_div(images * rows * columns, in_a_turn)
            box = (images, rows, columns, down, across, tiles)
            return cls(*box, bands, quads, octets, pitch, plane)

        options = (
            boxed(images, rows, columns)
            for columns in _parts(width, room)
            for rows in _parts(height, room // columns)
            for images in _parts(batch, room // (rows * columns))
        )
        fitting = (one for one in options if one.units <= MOST_PATCH_UNITS)
        return min(
            fitting, key=lambda one: one.tiles * (32 * crew.warps * (one.quads + 4) + one.units)
        )

    @property
    def units(self) -> int:
        return self.octets * self.plane


def _parts(whole: int, most: int) -> list[int]:
    """The sizes that cutting it evenly gives."""
    return sorted(
        {ceil_div(whole, ceil_div(whole, size)) for size in range(1, min(whole, most) + 1)}
    )


def _raised(least: int, remainder: int, modulus: int) -> int:
    return least + (remainder - least) % modulus
