"""How many features an image has. It imports no torch, and a stored model depends on it."""

import math

ANGLES = 8
MAPS = 1 + 2 * ANGLES + ANGLES**2
"""For each channel of an image. Each has a quarter of its sides."""
LONGEST_SIDE = 32
"""A larger image is shrunk by a whole factor first."""


def width(shape: tuple[int, int, int]) -> int:
    sides = (math.ceil(side // shrinking(side) / 4) for side in shape[:2])
    return MAPS * shape[2] * math.prod(sides)


def shrinking(side: int) -> int:
    return -(-side // LONGEST_SIDE)
