"""Which problems the fused kernel covers, and the program that it is for each."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

from apple_kernels import settings
from apple_kernels.cuda import nvrtc
from apple_kernels.mlp import program
from apple_kernels.mlp.problem import Mlp, Optimizer

THREADS = 256
SHARED_BYTES = 227 * 1024
TILE = 16

_OPTIONS = ("--gpu-architecture=sm_90", "--std=c++17", "--use_fast_math", "-default-device")
_WARPS = THREADS // 32
_MOST_BLOCKS = 16
_MOST_UNIT_TILES = 2
# With four blocks a run, an H100 trains some thirty runs at a time, and with eight some fifteen.
_FEW_BLOCKS = 4
_MANY_BLOCKS = 8
# How many tiles of inputs, over all planes, a warp's registers hold for two tiles of units.
_HELD_TILES = 7
# The same for one tile of units, in a pass of `_SHORT_PASS` rows.
_HELD_NARROW_TILES = 18
_SHORT_PASS = 64
_WIDE_MIDDLE = 128
# In so many tiles of inputs for each warp, or fewer, a small cluster gains nothing by pushing.
_FEW_TILES = 3
_NOISE_CHUNK = 512
_LOSS_TILES = 2

MOST_HIDDEN = _MOST_BLOCKS * _MOST_UNIT_TILES * TILE
MOST_MIDDLE = _MANY_BLOCKS * _MOST_UNIT_TILES * TILE


def covers(mlp: Mlp, private: bool = False) -> bool:
    if mlp.hidden:
        widths = zip(mlp.hidden, (MOST_HIDDEN, MOST_MIDDLE), strict=False)
        return len(mlp.hidden) <= 2 and all(width <= most for width, most in widths)
    # A linear model has one block, which is too slow if its sums do not fit the registers.
    held = _HELD_NARROW_TILES if mlp.outputs <= TILE else _HELD_TILES
    return private and mlp.outputs <= _MOST_UNIT_TILES * TILE and mlp.inputs < held * _WARPS * TILE


def shape_name(mlp: Mlp, optimizer: Optimizer) -> str:
    """What a tuned layout is kept under."""
    widths = "-".join(map(str, (mlp.inputs, *mlp.hidden, mlp.outputs)))
    return f"{widths}/{optimizer.kind}/{optimizer.batch_size}"


def choices(mlp: Mlp, optimizer: Optimizer) -> list[int]:
    """How many hidden units a block may have, the usual number first."""
    usual = replace(Layout.of(mlp, optimizer), tuned_units=None).unit_tiles * TILE
    widths = range(TILE, _MOST_UNIT_TILES * TILE + 1, TILE) if len(mlp.hidden) == 1 else ()
    return [usual, *(n for n in widths if n != usual and mlp.hidden[0] <= n * _MOST_BLOCKS)]


@dataclass(frozen=True)
class Layout:
    """How a run is spread over a cluster of blocks; `cuda/shape.cuh` derives the rest."""

    mlp: Mlp
    batch_size: int
    adam: bool
    decays: bool
    proximal: bool = False
    private: bool = False
    tuned_units: int | None = None
    may_pack: bool = True
    may_push: bool = True

    @classmethod
    def of(cls, mlp: Mlp, optimizer: Optimizer, private: bool = False) -> "Layout":
        adam, decays = optimizer.kind == "adam", optimizer.weight_decay != 0
        batch_size = _SHORT_PASS if private else optimizer.batch_size
        chosen, proximal = settings.current(), optimizer.proximal != 0
        tuned = None if private else chosen.block_units.get(shape_name(mlp, optimizer))
        allowed = chosen.packs, chosen.pushes
        return cls(mlp, batch_size, adam, decays, proximal, private, tuned, *allowed)

    @property
    def units(self) -> int:
        """The width of the first layer."""
        return (*self.mlp.hidden, self.mlp.outputs)[0]

    @property
    def middle(self) -> int:
        """The width of the second hidden layer, if there is one."""
        return sum(self.mlp.hidden[1:])

    @cached_property
    def resumes(self) -> bool:
        """Whether a run can go on in another launch."""
        return self.packs or self.pushes or (self.middle > 0 and not self.private)

    @property
    def spreads(self) -> bool:
        """Whether the layers above the first are small enough for `cuda/spread/`."""
        return 0 < self.middle <= _WIDE_MIDDLE and self._may_have_inboxes

    @property
    def pushes(self) -> bool:
        """Whether one hidden layer's blocks send each other their shares, and need not meet."""
        gains = self.blocks > _FEW_BLOCKS or self.tiles_per_warp > _FEW_TILES
        return self.may_push and not self.middle and self._may_have_inboxes and gains

    @property
    def packs(self) -> bool:
        """Whether Adam's moments share a word, since the first layer's do not fit the registers."""
        tiles = self._unpacked_planes * self.unit_tiles * self.tiles_per_warp
        return self.may_pack and self.adam and not self.private and tiles > _HELD_NARROW_TILES

    @property
    def unit_tiles(self) -> int:
        """The tiles of hidden units in a block. More blocks keep more of a run on the chip."""
        if self.tuned_units:
            return self.tuned_units // TILE
        if not self.mlp.hidden:
            return ceil(self.units / TILE)
        busy_planes = 1 if self.private else self._unpacked_planes
        blocks = _FEW_BLOCKS if busy_planes * self.tiles_per_warp <= _HELD_TILES else _MANY_BLOCKS
        return min(ceil(self.units / (blocks * TILE)), _MOST_UNIT_TILES)

    @cached_property
    def blocks(self) -> int:
        for_middle = ceil(self.middle / (_MOST_UNIT_TILES * TILE))
        return max(ceil(self.units / (self.unit_tiles * TILE)), for_middle)

    @property
    def top_tiles(self) -> int:
        """The tiles in a block of those units that the last layer reads."""
        return ceil(self.middle / (self.blocks * TILE)) or self.unit_tiles

    @property
    def passes(self) -> int:
        """A batch goes through in parts of at most a tile of rows for each warp."""
        rows = _SHORT_PASS if self.middle > _WIDE_MIDDLE else _WARPS * TILE
        return ceil(self.batch_size / rows)

    @property
    def staged_width(self) -> int:
        """The inputs and the bias's constant, padded to whole tiles."""
        return ceil((self.mlp.inputs + 1) / TILE) * TILE

    @property
    def tiles_per_warp(self) -> int:
        return ceil(self.staged_width / (_WARPS * TILE))

    @property
    def planes(self) -> int:
        """The numbers kept of a weight: itself, Adam's moments, its move, a batch's gradient.

        The layers of a private run keep only the weight and the batch's gradient.
        """
        return 2 if self.private else self._unpacked_planes - self.packs

    @property
    def state_tiles(self) -> int:
        """A block's room for the planes that it cannot keep on the chip."""
        first = _WARPS * self.tiles_per_warp * self.unit_tiles
        middle = ceil(self.middle / TILE) * self.unit_tiles + self.top_tiles if self.middle else 0
        top_tiles = ceil(self.middle / TILE) if self.spreads else self.top_tiles
        last = ceil(self.mlp.outputs / TILE) * (top_tiles + 1) if self.mlp.hidden else 0
        losses = _LOSS_TILES if self.resumes else 0
        return self.planes * (first + middle + last) + losses

    @property
    def padded_size(self) -> int:
        """The flat weights of a private run, in whole chunks of noise."""
        return ceil(self.mlp.size / _NOISE_CHUNK) * _NOISE_CHUNK

    @property
    def switches(self) -> frozenset[str]:
        """The `#ifdef` branches that its program takes."""
        deep = self.middle > 0
        switches = {
            "PROXIMAL": self.proximal,
            "LINEAR": not self.mlp.hidden,
            "DEEP": deep,
            "PRIVATE": self.private,
            "STACK": self.private or deep,
            "RESUMES": self.resumes,
            "HANDS_IN": self._hands_in,
            "SPREAD": self.spreads,
            "PUSHES": self.pushes,
            "INBOXES": self.spreads or self.pushes,
            "PLAIN_STEPS": (self.spreads or self.pushes) and self.planes == 1,
            "PACKS": self.packs,
        }
        return frozenset(name for name in switches if switches[name])

    def header(self) -> str:
        constants = {
            "INPUTS": self.mlp.inputs,
            "HIDDEN": self.units,
            "OUTPUTS": self.mlp.outputs,
            "BATCH": self.batch_size,
            "CROSS_ENTROPY": self.mlp.loss == "cross_entropy",
            "ADAM": self.adam,
            "DECAYS": self.decays,
            "BLOCKS": self.blocks,
            "UNIT_TILES": self.unit_tiles,
            "PASSES": self.passes,
            "WARPS": _WARPS,
            "SHARED_BYTES": SHARED_BYTES,
            "STAGED_WIDTH": self.staged_width,
            "STATE_TILES": self.state_tiles,
        }
        if self._hands_in:
            depth = len(self.mlp.hidden)
            constants |= {"DEPTH": depth, "MIDDLE": self.middle, "TOP_TILES": self.top_tiles}
        if self.private:
            constants |= {"SIZE": self.mlp.size, "PADDED_SIZE": self.padded_size}
        return "".join(f"constexpr int {name} = {value:d};\n" for name, value in constants.items())

    def compile(self) -> bytes:
        headers = {**self._sources(), "layout.cuh": self.header()}
        return nvrtc.compile_cubin(headers.pop(self._main), headers, _OPTIONS)

    def digest(self) -> str:
        """Of all that the compiler is given."""
        given = (*_OPTIONS, self.header(), *self._sources().values())
        return hashlib.sha256("\0".join(given).encode()).hexdigest()[:16]

    @property
    def _hands_in(self) -> bool:
        """Whether its weights come and go by `take_up` and `hand_in`, which need `widths.cuh`."""
        return self.private or self.resumes

    @property
    def _may_have_inboxes(self) -> bool:
        """They take room, and their instruction is not defined in a cluster of one block."""
        is_small = self.mlp.outputs <= TILE and self.batch_size <= _SHORT_PASS
        return not self.private and is_small and 1 < self.blocks <= _MANY_BLOCKS

    @property
    def _unpacked_planes(self) -> int:
        return 1 + 2 * self.adam + self.proximal + (self.passes > 1)

    @property
    def _main(self) -> str:
        return "train_privately.cu" if self.private else "train.cu"

    def _sources(self) -> dict[str, str]:
        return program.sources(self._main, self.switches)
