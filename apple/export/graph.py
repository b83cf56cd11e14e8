"""An ONNX graph under construction. The same calls give the same bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from apple.errors import AppleError

# Fixed, so that neither the bytes nor the runtimes that read them change with the onnx package.
OPSET, IR_VERSION = 17, 8
MOST_BYTES = 2_000_000_000
"""Of constants. A protobuf message ends at 2 GiB."""

Operand = str | NDArray[Any] | np.generic
"""The name of a value in the graph, or a constant."""


class Graph:
    """Inputs and outputs have a row for each example: `shape` is that of one row."""

    def __init__(self) -> None:
        self._model = onnx.ModelProto(
            ir_version=IR_VERSION,
            opset_import=[helper.make_opsetid("", OPSET)],
            producer_name="apple",
            graph=onnx.GraphProto(name="ensemble"),
        )
        self._graph, self._bytes = self._model.graph, 0

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> str:
        self._graph.input.append(_rows(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(_rows(name, dtype, shape))

    def op(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Adds a node, and gives the name of its result."""
        inputs = [one if isinstance(one, str) else self._constant(one) for one in operands]
        result = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, inputs, [result], **attributes))
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def to_bytes(self, metadata: dict[str, str]) -> bytes:
        helper.set_model_props(self._model, metadata)
        return bytes(self._model.SerializeToString(deterministic=True))

    def _constant(self, value: NDArray[Any] | np.generic) -> str:
        self._bytes += value.nbytes
        if self._bytes > MOST_BYTES:
            raise AppleError(
                "The model's weights pass 2 GB, which is all that one ONNX file holds. "
                "Export it with --int8, or train it with fewer shards."
            )
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _rows(name: str, dtype: DTypeLike, shape: Sequence[int]) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, ["rows", *shape])
