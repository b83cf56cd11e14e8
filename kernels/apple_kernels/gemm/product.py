"""The shape of one use of `gemm.cuh`, and the tensor cores' instruction for it."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

ROWS = 128
WIDTHS = (64, 128, 192, 256)
"""A tile has ROWS rows, and one of these numbers of columns."""
LINE_BYTES = 128
THREADS = 384
BLOCKS = 132
"""An H100's multiprocessors. It is not asked of the card, so that plans follow from shapes."""

_SHARED_BYTES = 226 * 1024
_MOST_STAGES = 6
_BARRIER_BYTES = 8
# In a block of four warpgroups, a wider instruction has too few registers to compile.
_WIDEST_HELD = 192


@dataclass(frozen=True)
class Product:
    operands: Literal["bfloat16", "int8"]
    columns: int
    transposed: bool = False
    """Whether the sums run over the operands' lines, and not along them. Not for int8."""
    holds_left: bool = False
    """Whether the left operand comes from registers. Only the right one can then be transposed."""

    @property
    def stages(self) -> int:
        return min(_SHARED_BYTES // self._stage_bytes, _MOST_STAGES)

    @property
    def shared_bytes(self) -> int:
        return self.stages * (self._stage_bytes + 2 * _BARRIER_BYTES)

    def declaration(self, name: str) -> str:
        """The instruction names each of its registers, which no C++ template can spell."""
        count, sums = self.columns // 2, self._sums(0, self.columns)
        left = "uint4" if self.holds_left else "unsigned long long"
        parts = 2 if self.holds_left and self.columns > _WIDEST_HELD else 1
        width = self.columns // parts
        adding = "".join(self._instruction(part * width, width) for part in range(parts))
        return f"""
struct {name} {{
  using Sum = {"int" if self.operands == "int8" else "float"};
  static constexpr int COLUMNS = {self.columns}, STAGES = {self.stages};
  static constexpr bool TRANSPOSED = {self.transposed:d};

  static void add(Sum (&sums)[{count}], {left} left, unsigned long long right) {{{adding}
  }}

  static void wait(Sum (&sums)[{count}]) {{
    asm volatile("wgmma.wait_group.sync.aligned 0;" : {sums} :: "memory");
  }}
}};
"""

    def _instruction(self, first: int, width: int) -> str:
        """For so many columns, from the first on."""
        types, options = "k32.s32.s8.s8", ""
        if self.operands == "bfloat16":
            types = "k16.f32.bf16.bf16"
            options = ", 1, 1" + f", {self.transposed:d}" * (2 - self.holds_left)
        count = width // 2
        places = f"{_places(0, count)}, %{count}, %{count + 1}"
        operands = '"l"(left), "l"(right)'
        if self.holds_left:
            places = f"{_places(0, count)}, {_places(count, 4)}, %{count + 4}"
            words = ", ".join(f'"r"(left.{word})' for word in "xyzw")
            operands = f'{words}, "l"(right + {first * LINE_BYTES // 16})'
        return f"""
    asm volatile("wgmma.mma_async.sync.aligned.m64n{width}{types} "
                 "{places}, 1{options};"
                 : {self._sums(first, width)} : {operands});"""

    def _sums(self, first: int, width: int) -> str:
        register = "r" if self.operands == "int8" else "f"
        indexes = range(first // 2, (first + width) // 2)
        return ", ".join(f'"+{register}"(sums[{index}])' for index in indexes)

    @property
    def _stage_bytes(self) -> int:
        return (ROWS + self.columns) * LINE_BYTES


def _places(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{first + index}" for index in range(count)) + "}"


def waves(tiles: int) -> int:
    return ceil(tiles / BLOCKS)


def best_columns(rows: int, columns: int) -> int:
    """The width of tile with which the busiest block fetches the least."""

    def lines(width: int) -> int:
        return waves(ceil(rows / ROWS) * ceil(columns / width)) * (ROWS + width)

    return min(WIDTHS, key=lines)
