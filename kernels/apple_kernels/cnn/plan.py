"""All that the shape decides: where things lie, and each kernel's grid. No count of runs enters."""

import math
from dataclasses import asdict, dataclass
from typing import TypeAlias

from apple_kernels.cnn.problem import BAND, ConvNet
from apple_kernels.cnn.tiling import Crew, Tiling, ceil_div

Constants: TypeAlias = dict[str, "int | Constants"]

MARGIN = 2
GATHER_TURNS = 7
"""Pixels for each thread that augments."""
GRADIENT_BLOCKS, MOST_SHARES, FEWEST_TILES = 256, 128, 2
"""A weight gradient is summed in shares: enough to fill a card, but each of several tiles."""
MOST_CHANNELS, MOST_FEATURES, MOST_OUTPUTS, MOST_HEAD_WEIGHTS = 512, 24_576, 1_024, 1 << 19
FORWARD, BACKWARD, WEIGHTS = Crew(4, 4, 7), Crew(4, 4, 4), Crew(4, 3, 13)
HEAD, UPDATE = Crew(8, 3), Crew(4, 4)
HEAD_IMAGES = 2


@dataclass(frozen=True)
class Grid:
    work: str
    """The function in `cuda/`."""
    blocks: int
    """For each run."""
    units: int
    """Of shared memory, 16 bytes each."""
    warps: int
    resident: int


def padded(channels: int) -> int:
    return BAND * ceil_div(channels, BAND)


def covers(net: ConvNet, batch: int) -> bool:
    if not net.hidden or min(*net.image, *net.hidden, net.outputs, batch - 1) < 1:
        return False
    maps = [math.prod(net.sides(n + 1)) * padded(width) for n, width in enumerate(net.hidden)]
    return (
        net.image[2] <= 3
        and max(net.hidden) <= MOST_CHANNELS
        and maps[-1] <= MOST_FEATURES
        and net.outputs <= (1 if net.loss == "squared_error" else MOST_OUTPUTS)
        and maps[-1] * net.outputs <= MOST_HEAD_WEIGHTS
        and batch * max(maps) < 1 << 29  # the kernels count in 32 bits
    )


class Plan:
    def __init__(self, net: ConvNet, batch: int) -> None:
        self.net, self.batch = net, batch
        self.parameters = self.memory_bytes = 0
        """Of one run, with the padding."""
        self._table = padded(max(net.hidden) * 9 // 8 + BAND)
        self._forward: list[Grid] = []
        self._backward: list[Grid] = []
        self._gradient_blocks = self._gradient_units = self._update_blocks = 0
        self.levels = [self._level(level) for level in range(len(net.hidden))]

        (height, width, colours), outputs = net.image, net.outputs
        features = math.prod(net.sides(len(net.hidden))) * padded(net.hidden[-1])
        head_blocks = ceil_div(outputs * features // 4 + ceil_div(outputs, 4), 32 * UPDATE.warps)
        self.constants: Constants = {
            "batch": batch,
            "levels": len(net.hidden),
            "colours": colours,
            "margin": MARGIN,
            "features": features,
            "outputs": outputs,
            "regresses": net.loss == "squared_error",
            "one_hot": net.loss == "cross_entropy",
            "table_units": self._table,
            "gather_turns": GATHER_TURNS,
            "head_images": HEAD_IMAGES,
            "head_update_blocks": head_blocks,
            "head": self._weights(outputs * features),
            "biases": self._weights(outputs),
            "parameters": self.parameters,
            "means": self._memory(4 * self.parameters),
            "squares": self._memory(4 * self.parameters),
            "pixels": self._memory(2 * batch * height * (width + 2 * MARGIN) * colours),
            "targets": self._memory(4 * batch * outputs),
            "activations": self._memory(4 * batch * features),
            "errors": self._memory(4 * batch * outputs),
            "memory_bytes": self.memory_bytes,
        }

        head_units = ceil_div(HEAD_IMAGES * (features + outputs), 4)
        gather_blocks = batch * ceil_div(height * width, GATHER_TURNS * 32 * UPDATE.warps)
        blocks = self._update_blocks + head_blocks + gather_blocks
        self.begin = self._grid("prepare_step<false>", UPDATE, blocks, 2)
        self.step = [
            *self._forward,
            self._grid("head", HEAD, ceil_div(batch, HEAD_IMAGES), head_units),
            *reversed(self._backward),
            self._grid("weight_gradients", WEIGHTS, self._gradient_blocks, self._gradient_units),
            self._grid("prepare_step<true>", UPDATE, blocks, 2),
        ]
        """The kernels of a step, in their order."""

    def _level(self, level: int) -> Constants:
        net = self.net
        inputs = padded(net.hidden[level - 1]) if level else BAND
        channels, taps = padded(net.hidden[level]), (3, 3) if level else (5, 1)
        octets = inputs // 8 if level else ceil_div(5 * net.image[2], 8)
        windows = (self.batch, *net.sides(level + 1))
        size, pooled_bytes = channels * inputs * math.prod(taps), 2 * math.prod(windows) * channels

        def sweep(grids: list[Grid], work: str, crew: Crew, octets: int, outputs: int) -> Constants:
            tiling = Tiling.of(crew, windows, taps, octets, outputs)
            blocks = tiling.tiles * outputs // (BAND * tiling.bands)
            grids.append(
                self._grid(f"{work}<{level}>", crew, blocks, tiling.units + 8 * crew.warps)
            )
            return asdict(tiling)

        tilings: Constants = {"forward": sweep(self._forward, "forward", FORWARD, octets, channels)}
        if level:
            tilings["backward"] = sweep(self._backward, "backward", BACKWARD, channels // 8, inputs)

        tiling = Tiling.of(WEIGHTS, windows, taps, min(octets, 2), channels)
        in_a_share = channels * inputs // (BAND * BAND * tiling.bands)
        wanted = min(ceil_div(GRADIENT_BLOCKS, in_a_share), MOST_SHARES)
        shares = ceil_div(tiling.tiles, max(ceil_div(tiling.tiles, wanted), FEWEST_TILES))
        self._gradient_blocks += shares * in_a_share
        sums = 2 * math.prod(taps) * 32 * (WEIGHTS.warps - tiling.bands)
        self._gradient_units = max(self._gradient_units, tiling.units, sums)
        update_blocks = ceil_div(size // 4 + channels, 32 * UPDATE.warps)
        self._update_blocks += update_blocks

        return tilings | {
            "weights": asdict(tiling) | {"blocks": shares * in_a_share},
            **dict(zip(("height", "width"), net.sides(level), strict=True)),
            "rows": windows[1],
            "columns": windows[2],
            "windows": math.prod(windows),
            "inputs": inputs,
            "channels": channels,
            "taps_down": taps[0],
            "taps_across": taps[1],
            "taps": math.prod(taps),
            "size": size,
            "shares": shares,
            "update_blocks": update_blocks,
            "kernel": self._weights(size),
            "norm": self._weights(4 * channels),
            "operands": self._memory(2 * size),
            "turned_operands": self._memory(2 * size),
            "gradients": self._memory(4 * size * shares),
            "pooled": self._memory(pooled_bytes),
            "slopes": self._memory(pooled_bytes),
            "moments": self._memory(16 * channels),
            "slope_sums": self._memory(16 * channels),
        }

    def _grid(self, work: str, crew: Crew, blocks: int, units: int) -> Grid:
        return Grid(work, blocks, self._table + units, crew.warps, crew.resident)

    def _weights(self, count: int) -> int:
        first = self.parameters
        self.parameters += padded(count)
        return first

    def _memory(self, size: int) -> int:
        first = self.memory_bytes
        self.memory_bytes += 256 * ceil_div(size, 256)
        return first
