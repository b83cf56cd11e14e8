"""Boosted trees in ONNX. Its own tree operator rounds to float32, which holds no date or hash."""

from collections.abc import Sequence

import numpy as np

from apple.export.graph import Graph
from apple.models.trees.forest import Forest


def answers(graph: Graph, forests: Sequence[Forest], width: int, objective: str) -> list[str]:
    cells = graph.input("cells", np.float64, [width])
    absent = graph.op("IsNaN", cells)
    ends = [graph.op("Where", absent, np.float64(end), cells) for end in (np.inf, -np.inf)]
    filled = graph.op("Concat", *ends, axis=1)
    rows = graph.op("Shape", cells, end=1)
    scores = [_scores(graph, forest, filled, rows, width) for forest in forests]
    if objective == "l2":
        return scores
    if objective == "binary":
        scores = [graph.op("Pad", one, np.array([0, 1, 0, 0], np.int64)) for one in scores]
    return [graph.op("Softmax", graph.cast(one, np.float32), axis=1) for one in scores]


def _scores(graph: Graph, forest: Forest, filled: str, rows: str, width: int) -> str:
    """`Forest.scores`."""

    def for_each_row(values: np.ndarray) -> str:
        shape = graph.op("Concat", rows, np.array([len(values)], np.int64), axis=0)
        return graph.op("Expand", values, shape)

    start = for_each_row(forest.start_C)
    if not len(forest.roots_T):
        return start
    place_M = forest.cell_M + forest.missing_M * np.int32(width)
    place, low, high, onward = (
        graph.op("Identity", tensor)  # named once, or each level would hold a copy
        for tensor in (place_M, forest.low_M, forest.high_M, forest.next_M)
    )
    at = for_each_row(forest.roots_T)
    for _ in range(forest.depth()):
        cell = graph.op("GatherElements", filled, graph.op("Gather", place, at), axis=1)
        below = graph.op("Less", cell, graph.op("Gather", low, at))
        above = graph.op("Greater", cell, graph.op("Gather", high, at))
        outside = graph.cast(graph.op("Or", below, above), np.int32)
        at = graph.op("Add", graph.op("Gather", onward, at), outside)
    by_output = np.array([0, -1, len(forest.start_C)], np.int64)
    leaves = graph.op("Reshape", graph.op("Gather", forest.value_M, at), by_output)
    return graph.op(
        "Add", start, graph.op("ReduceSum", leaves, np.array([1], np.int64), keepdims=0)
    )
