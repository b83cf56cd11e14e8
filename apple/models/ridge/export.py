"""The `ridge` architecture in ONNX. Images go in as pixels, and all else as its features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from apple.export.graph import Graph
from apple.export.products import Bytes, Floats
from apple.models.checkpoint import Checkpoint
from apple.models.ridge.calibration import LOWEST, Calibration
from apple.models.ridge.convolutions import Convolutions
from apple.models.ridge.inputs import Features
from apple.models.scaling import Scaling


def answers(
    graph: Graph, features: Features, shards: Sequence[Checkpoint], int8: bool
) -> list[str]:
    if isinstance(features, Convolutions):
        values = _convolved(graph, features)
    else:
        values = graph.cast(graph.input("features", np.int8, [features.width]), np.float32)
    rows = Bytes.of_counts(graph, values) if int8 else Floats(graph, values)
    count = len(shards[0].tensors["weight"]) - features.width
    numbers = graph.input("numbers", np.float64, [count]) if count else None

    def answer(shard: Checkpoint) -> str:
        features_DC, numbers_KC = np.split(shard.tensors["weight"], [features.width])
        product = graph.cast(rows.times(features_DC.astype(np.float32)), np.float64)
        scores = graph.op("Add", product, shard.tensors["bias"])
        if numbers:
            scaled = graph.cast(Scaling.stored(shard, "numbers").onnx(graph, numbers), np.float64)
            scores = graph.op("Add", scores, graph.op("MatMul", scaled, numbers_KC))
        if "calibration" not in shard.tensors:
            return scores
        return _probabilities(graph, scores, Calibration(*shard.tensors["calibration"]))

    return list(map(answer, shards))


def _probabilities(graph: Graph, scores: str, calibration: Calibration) -> str:
    op = graph.op
    steps = op("Max", op("Div", scores, np.float64(calibration.softness)), np.float64(LOWEST))
    # Written out, since runtimes have Softplus for float32 alone.
    bend = op("Log", op("Add", op("Exp", op("Neg", op("Abs", steps))), np.float64(1)))
    floored = op("Add", op("Max", steps, np.float64(0)), bend)
    logits = op("Mul", op("Log", floored), np.float64(calibration.power))
    return op("Softmax", graph.cast(logits, np.float32), axis=1)


def _convolved(graph: Graph, features: Convolutions) -> str:
    op = graph.op

    def filtered(maps: str, filters_KKCF: NDArray[np.float64]) -> str:
        filters_FCKK = filters_KKCF.transpose(3, 2, 0, 1).astype(np.float32)
        return op("Relu", op("Conv", maps, filters_FCKK, pads=[len(filters_KKCF) // 2] * 4))

    def summed(maps: str, square: tuple[int, ...]) -> str:
        means = op("AveragePool", maps, kernel_shape=square, strides=square)
        return op("Round", op("Mul", means, np.float32(np.prod(square))))

    pixels = graph.cast(graph.input("pixels", np.uint8, features.shape), np.float32)
    maps = op("Transpose", pixels, perm=[0, 3, 1, 2])
    if (area := np.prod(features.shrinking)) > 1:
        # The half keeps a runtime that multiplies by the reciprocal from falling just short.
        sums = op("Add", summed(maps, features.shrinking), np.float32(0.5))
        maps = op("Floor", op("Div", sums, np.float32(area)))
    both_KKCF = np.concatenate([features.first_KKCF, -features.first_KKCF], axis=3)
    edges = op("Round", op("Sqrt", summed(filtered(maps, both_KKCF), features.pooling)))
    by_spot = np.array([0, 0, -1], np.int64)
    shapes = graph.cast(op("Reshape", filtered(edges, features.second_KKCF), by_spot), np.float64)
    by_region = op("Transpose", op("MatMul", shapes, features.regions_GS.T), perm=[0, 2, 1])
    pooled = op("Flatten", by_region)
    total = op("Max", op("ReduceSum", pooled, np.array([1], np.int64)), np.float64(1))
    scale = op("Div", np.float64(features.width * features.unit**2), total)
    sizes = op("Round", op("Sqrt", op("Mul", pooled, scale)))
    return op("Min", graph.cast(sizes, np.float32), np.float32(127))
