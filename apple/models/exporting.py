"""One ONNX graph for all the shards and their vote."""

import numpy as np

from apple.export.graph import Graph
from apple.models.architecture import exportable
from apple.models.ensemble import Ensemble


def to_onnx(ensemble: Ensemble, int8: bool) -> bytes:
    """Like a download it holds nothing of the registry, so that the twin's is the same."""
    graph, schema = Graph(), ensemble.schema
    name, dtype, width = (
        ("value", np.float64, 1)
        if schema.task == "regress"
        else ("probabilities", np.float32, len(schema.classes))
    )
    answers = exportable(ensemble.recipe, schema).onnx(graph, ensemble.shards, int8)
    votes = [
        graph.op("Mul", answer, np.array(share, dtype))
        for answer, share in zip(answers, ensemble.shares, strict=True)
    ]
    graph.output(name, graph.op("Sum", *votes), dtype, [width])
    return graph.to_bytes(ensemble.metadata())
