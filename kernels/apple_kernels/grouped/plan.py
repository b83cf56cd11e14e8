"""How a step of training is cut into tasks. All of it follows from the shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from apple_kernels import gemm
from apple_kernels.mlp.problem import Mlp

SIDE = 64
"""Of a tile of weights, and the rows in a band of the batch."""
PIECE = 8
MOST_LAYERS = 32
"""Their table is an argument of the kernel."""
BLOCKS_EACH = 3
"""On a multiprocessor."""
STAGES = 4

_MOST_STRIP, _FEWEST_STRIPS = 4, 32
_SOURCES = (
    *("train.cu", "pieces.cuh", "tile.cuh", "run.cuh"),
    *("weights.cuh", "loss.cuh", "passes.cuh", "update.cuh"),
)


class Kind(IntEnum):
    FORWARD = 0
    LOSS = 1
    BACKWARD = 2
    UPDATE = 3
    BIASES = 4


class Layer(NamedTuple):
    """`Layer` of run.cuh."""

    inputs: int
    outputs: int
    first_unit: int
    first_tile: int
    first_weight: int

    @property
    def down(self) -> int:
        return ceil(self.inputs / SIDE)

    @property
    def across(self) -> int:
        return ceil(self.outputs / SIDE)


class Work(NamedTuple):
    kind: Kind
    layer: int
    tasks: int


@dataclass(frozen=True)
class Plan:
    mlp: Mlp
    bands: int

    @cached_property
    def layers(self) -> list[Layer]:
        layers, unit, tile, weight = [], 0, 0, 0
        for inputs, outputs in self.mlp.shapes:
            layers.append(layer := Layer(inputs, outputs, unit, tile, weight))
            unit += layer.across * SIDE
            tile += layer.down * layer.across
            weight += (inputs + 1) * outputs
        return layers

    @property
    def units(self) -> int:
        return SIDE * sum(layer.across for layer in self.layers)

    @property
    def tiles(self) -> int:
        return sum(layer.down * layer.across for layer in self.layers)

    @property
    def row_pieces(self) -> int:
        """Of a staged row. An even number starts each on a sector of memory."""
        return 2 * ceil(self.mlp.inputs / (2 * PIECE))

    @property
    def strip(self) -> int:
        """The tiles in a task of the update: several, where that leaves enough tasks."""
        return min(ceil(self.tiles / _FEWEST_STRIPS), _MOST_STRIP)

    @cached_property
    def phases(self) -> list[list[Work]]:
        """Each starts when the one before it has ended.

        A layer is updated beside the backward pass through the one below it, since its own has to
        read the old weights.
        """
        last = len(self.layers) - 1
        phases = [
            [Work(Kind.FORWARD, depth, self.bands * layer.across)]
            for depth, layer in enumerate(self.layers)
        ]
        if self.layers[last].across > 1:
            phases.append([Work(Kind.LOSS, last, self.bands)])
        for depth in range(last, 0, -1):
            backward = Work(Kind.BACKWARD, depth, self.bands * self.layers[depth].down)
            phases.append([backward, *self._update(depth + 1)])
        return [*phases, [*self._update(1), *self._update(0)]]

    @property
    def widest_phase(self) -> int:
        return max(sum(work.tasks for work in phase) for phase in self.phases)

    def jobs(self) -> Iterator[tuple[int, int, int, int]]:
        """`Job` of run.cuh."""
        needs = 0
        for phase in self.phases:
            ends = [needs + end for end in accumulate(work.tasks for work in phase)]
            for work, end in zip(phase, ends, strict=True):
                yield work.kind, work.layer, end, needs
            needs = ends[-1]

    def _update(self, depth: int) -> list[Work]:
        if depth == len(self.layers):
            return []
        layer = self.layers[depth]
        return [
            Work(Kind.BIASES, depth, ceil(layer.outputs / gemm.PLAIN_THREADS)),
            Work(Kind.UPDATE, depth, ceil(layer.down / self.strip) * layer.across),
        ]


def planes(adam: bool, proximal: bool) -> int:
    """Of 16 bits for each weight: see weights.cuh."""
    return 2 + 3 * adam + 2 * proximal


@cache
def program(adam: bool, proximal: bool) -> gemm.Program:
    """One serves every shape."""
    constants = {
        "ADAM": adam,
        "PROXIMAL": proximal,
        "PLANES": planes(adam, proximal),
        "STAGES": STAGES,
        "BLOCKS_EACH": BLOCKS_EACH,
        "MOST_LAYERS": MOST_LAYERS,
        **{kind.name: kind.value for kind in Kind},
    }
    return gemm.Program("apple_kernels.grouped", constants, {}, _SOURCES)
