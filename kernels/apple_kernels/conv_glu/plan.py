"""How the kernels share out one shape. The order of every sum follows from the shape alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import ceil

from apple_kernels import gemm

PIECE = 8
"""The values in 16 bytes. Widths are padded to whole pieces."""

THREADS = 512
"""In a block of each product."""

_SOURCES = (
    *("kernels.cu", "call.cuh", "values.cuh", "pipeline.cuh", "multiplier.cuh", "windows.cuh"),
    *("convolution.cuh", "prepare.cuh", "forward.cuh", "input_slopes.cuh", "weight_slopes.cuh"),
    "add_up.cuh",
)
# More stages gain nothing, and leave less to L1.
_STAGES, _SPARE_BYTES = 4, 52 * 1024
_MOST_TAPS = 16
_MOST_VALUES = 2**31 - 2**20
# As in cuda/call.cuh and cuda/weight_slopes.cuh, which check the sizes that follow from them.
_PANEL, _MARGIN, _BANDS_A_TILE, _TAPS_A_TILE = 64, 24, 4, 3
_PANEL_PIECES = _PANEL * _PANEL // PIECE
_LANES = 32
# A step of the weight's product takes as long as so many more columns would.
_IDLE_COLUMNS = 24
# The sums of a split that are written and read back in the time of one column of a step.
_SUMS_A_COLUMN = 2_000


@dataclass(frozen=True)
class Plan:
    places: int
    inputs: int
    outputs: int
    """After the gate. The convolution has twice as many."""
    taps: int

    @staticmethod
    @cache
    def of(inputs: Sequence[int], weight: Sequence[int]) -> "Plan":
        (batch, length, width), (both, taps, _) = inputs, weight
        return Plan(
            batch * length, ceil(width / PIECE) * PIECE, ceil(both / 2 / PIECE) * PIECE, taps
        )

    @cached_property
    def is_covered(self) -> bool:
        """The kernels count in 32 bits, and keep a place's taps in 16."""
        sizes = (self.places * self.inputs, self.places * 2 * self.outputs, self.weights)
        return (
            self.taps <= _MOST_TAPS
            and all(0 < size <= _MOST_VALUES for size in sizes)
            and max(self.kept_pieces, self.passed_pieces) <= _MOST_VALUES
        )

    @property
    def weights(self) -> int:
        return 2 * self.outputs * self.taps * self.inputs

    @cached_property
    def kept_pieces(self) -> int:
        """The size of `Kept` in cuda/call.cuh."""
        inputs = self._input_panels * (_MARGIN + self._lines) * _PANEL
        gates_and_links = (self._sum_panels * _PANEL // 2 + 2) * self._lines
        return self._weight_pieces + (inputs + gates_and_links) // PIECE

    @cached_property
    def passed_pieces(self) -> int:
        """The size of `Passed`. A float32 counts as two values."""
        rows = self._lines + 2 * _BANDS_A_TILE * self._line_tiles
        return rows * self._sum_panels * _PANEL // PIECE + self.splits * self._split_quads

    @property
    def splits(self) -> int:
        """Of places, each with its own sum for the weight's gradient."""
        return self._split[1]

    @cached_property
    def products(self) -> dict[str, gemm.Product]:
        rows = self._line_tiles * gemm.ROWS
        columns = {
            "forward": gemm.best_columns(rows, self._sum_panels * _PANEL),
            "input_slopes": gemm.best_columns(rows, self._input_panels * _PANEL),
            "weight_slopes": self._split[0],
        }
        return {
            name: gemm.Product("bfloat16", count, transposed=name != "forward", holds_left=True)
            for name, count in columns.items()
        }

    @cached_property
    def tiles(self) -> dict[str, int]:
        forward, inputs, weights = (product.columns for product in self.products.values())
        return {
            "forward": self._line_tiles * ceil(self._sum_panels * _PANEL / forward),
            "input_slopes": self._line_tiles * ceil(self._input_panels * _PANEL / inputs),
            "weight_slopes": self.splits * self._weight_tiles(weights),
        }

    @property
    def threads(self) -> dict[str, int]:
        """Of the kernels that are no products."""
        return {
            "prepare": self._lines + self._weight_pieces,
            "add_up": self._sum_panels * _PANEL // 4 * _LANES + self._split_quads,
        }

    def shared_bytes(self, product: str) -> int:
        return _STAGES * self.products[product].columns * gemm.LINE_BYTES + _SPARE_BYTES

    @cached_property
    def program(self) -> gemm.Program:
        constants = {
            "PLACES": self.places,
            "INPUTS": self.inputs,
            "OUTPUTS": self.outputs,
            "TAPS": self.taps,
            "SPLITS": self.splits,
            "STAGES": _STAGES,
            "SPARE_BYTES": _SPARE_BYTES,
            "SPLIT_QUADS": self._split_quads,
            "KEPT_PIECES": self.kept_pieces,
            "PASSED_PIECES": self.passed_pieces,
        }
        sources = [f"cuda/{name}" for name in _SOURCES]
        return gemm.Program("apple_kernels.conv_glu", constants, self.products, sources)

    @property
    def _lines(self) -> int:
        return ceil(self.places / _PANEL) * _PANEL

    @property
    def _line_tiles(self) -> int:
        return ceil(self._lines / (gemm.ROWS - self.taps + 1))

    @property
    def _input_panels(self) -> int:
        return ceil(self.inputs / _PANEL)

    @property
    def _sum_panels(self) -> int:
        return ceil(2 * self.outputs / _PANEL)

    @property
    def _weight_pieces(self) -> int:
        return self._sum_panels * self.taps * self._input_panels * _PANEL_PIECES

    @property
    def _split_quads(self) -> int:
        return self._split_sums(self._split[0]) // 4

    @cached_property
    def _split(self) -> tuple[int, int]:
        """The weight has few tiles, so the places are split too, until the chip is full."""
        steps = self._lines // _PANEL

        def time(choice: tuple[int, int]) -> float:
            columns, splits = choice
            waves = gemm.waves(splits * self._weight_tiles(columns))
            multiplying = waves * ceil(steps / splits) * (columns + _IDLE_COLUMNS)
            return multiplying + splits * self._split_sums(columns) / _SUMS_A_COLUMN

        counts = range(1, min(steps, 64) + 1)
        return min(((columns, splits) for columns in gemm.WIDTHS for splits in counts), key=time)

    def _split_sums(self, columns: int) -> int:
        return self._weight_tiles(columns) * _TAPS_A_TILE * _PANEL * columns

    def _weight_tiles(self, columns: int) -> int:
        down = self._input_panels * ceil(self.taps / _TAPS_A_TILE)
        return down * ceil(self._sum_panels * _PANEL / columns)
