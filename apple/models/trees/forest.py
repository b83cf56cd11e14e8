"""Trees as plain tensors. Nothing parses them, and LightGBM is not needed to ask them."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apple.models.checkpoint import Checkpoint

DEEPEST = 16
_WALKS_AT_ONCE = 1 << 15
"""Rows times trees: few enough to stay in the cache."""


@dataclass(frozen=True)
class Forest:
    """M nodes of T trees, a tree for each of the C outputs in turn.

    A row moves on to `next` if its cell is within `low` and `high`, else to the node after that.
    A missing cell is within if `missing` says so. A leaf takes in every row, and leads to itself.
    """

    start_C: NDArray[np.float64]
    roots_T: NDArray[np.int32]
    cell_M: NDArray[np.int32]
    low_M: NDArray[np.float64]
    high_M: NDArray[np.float64]
    missing_M: NDArray[np.bool_]
    next_M: NDArray[np.int32]
    value_M: NDArray[np.float64]

    @classmethod
    def of(cls, start_C: NDArray[np.float64], roots: list[int], nodes: list["Node"]) -> "Forest":
        def column(name: str, dtype: type) -> NDArray[Any]:
            return np.array([getattr(node, name) for node in nodes], dtype)

        return cls(
            start_C,
            np.array(roots, np.int32),
            column("cell", np.int32),
            column("low", np.float64),
            column("high", np.float64),
            column("missing", np.bool_),
            column("next", np.int32),
            column("value", np.float64),
        )

    @classmethod
    def stored(cls, checkpoint: Checkpoint, cells: int, outputs: int) -> "Forest":
        """A ValueError unless every walk stays inside the tensors and ends in a number."""
        tensors = {field.name: checkpoint.tensors[_name(field.name)] for field in fields(cls)}
        forest, empty = cls(**tensors), cls.of(np.zeros(outputs), [], [])
        nodes, trees = forest.next_M.size, forest.roots_T.size
        shapes = {"C": (outputs,), "T": (trees - trees % outputs,), "M": (nodes,)}
        for name, tensor in tensors.items():
            if tensor.dtype != getattr(empty, name).dtype or tensor.shape != shapes[name[-1]]:
                raise ValueError(f"{_name(name)} has the wrong type or shape")
        leaf_M = forest.next_M == np.arange(nodes)
        closed_M = (forest.low_M == -np.inf) & (forest.high_M == np.inf) & forest.missing_M
        onward_M = (forest.next_M > np.arange(nodes)) & (forest.next_M < nodes - 1)
        if not (
            np.where(leaf_M, closed_M, onward_M).all()
            and ((forest.roots_T >= 0) & (forest.roots_T < nodes)).all()
            and ((forest.cell_M >= 0) & (forest.cell_M < cells)).all()
            and np.isfinite(forest.value_M).all()
        ):
            raise ValueError("a tree leads nowhere")
        return forest

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {_name(field.name): getattr(self, field.name) for field in fields(self)}

    def followed_by(self, later: "Forest") -> "Forest":
        offset = np.int32(len(self.next_M))
        moved = {"roots_T": later.roots_T + offset, "next_M": later.next_M + offset}
        joined: dict[str, NDArray[Any]] = {
            name: np.concatenate([getattr(self, name), moved.get(name, getattr(later, name))])
            for name in (field.name for field in fields(self)[1:])
        }
        return Forest(self.start_C, **joined)

    def depth(self) -> int:
        """The most steps from a root to a leaf."""
        level = self.roots_T
        for steps in range(DEEPEST + 1):
            if not len(inner := np.unique(level[self.next_M[level] != level])):
                return steps
            level = np.concatenate([self.next_M[inner], self.next_M[inner] + 1])
        raise ValueError("a tree is too deep")

    def scores(self, cells_ND: NDArray[np.float64]) -> NDArray[np.float64]:
        """The start plus the leaves that each row ends in."""
        rows, outputs = len(cells_ND), len(self.start_C)
        scores_NC = np.tile(self.start_C, (rows, 1))
        if not len(self.roots_T):
            return scores_NC
        # Each row twice: with missing cells as -inf, which every number's split takes in, and +inf.
        absent_ND = np.isnan(cells_ND)
        filled_NE = np.hstack([np.where(absent_ND, end, cells_ND) for end in (np.inf, -np.inf)])
        place_M = (self.cell_M + self.missing_M * cells_ND.shape[1]).astype(np.intp)
        next_M, depth = self.next_M.astype(np.intp), self.depth()
        step = max(1, _WALKS_AT_ONCE // len(self.roots_T))
        for first in range(0, rows, step):
            some_NE = filled_NE[first : first + step]
            row_N1 = np.arange(len(some_NE))[:, None] * some_NE.shape[1]
            at_NT = np.tile(self.roots_T.astype(np.intp), (len(some_NE), 1))
            for _ in range(depth):
                cell_NT = some_NE.take(row_N1 + place_M.take(at_NT))
                outside_NT = (cell_NT < self.low_M.take(at_NT)) | (
                    cell_NT > self.high_M.take(at_NT)
                )
                at_NT = next_M.take(at_NT) + outside_NT
            leaves_NT = self.value_M.take(at_NT)
            scores_NC[first : first + step] += leaves_NT.reshape(len(some_NE), -1, outputs).sum(1)
        return scores_NC


@dataclass(frozen=True)
class Node:
    next: int
    cell: int = 0
    low: float = -np.inf
    high: float = np.inf
    missing: bool = True
    value: float = 0.0


def _name(field: str) -> str:
    return f"trees.{field[:-2]}"
