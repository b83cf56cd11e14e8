"""A gathering matrix product for Hopper's tensor cores, which kernels fill in and compile."""

from apple_kernels.gemm.product import (
    BLOCKS,
    LINE_BYTES,
    ROWS,
    WIDTHS,
    Product,
    best_columns,
    waves,
)
from apple_kernels.gemm.program import PLAIN_THREADS, Program, runs_here

__all__ = [
    "BLOCKS",
    "LINE_BYTES",
    "PLAIN_THREADS",
    "ROWS",
    "WIDTHS",
    "Product",
    "Program",
    "best_columns",
    "runs_here",
    "waves",
]
