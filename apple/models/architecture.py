"""What the build graph asks of a kind of model. None of it is about forgetting."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data.schema import Schema
from apple.graph.plan import Stage
from apple.models.checkpoint import Checkpoint
from apple.models.features import Examples
from apple.recipe import Arch, Recipe

if TYPE_CHECKING:
    from apple.export.graph import Graph

Device = Literal["cpu", "cuda"]

# By name, so that a process which never trains or predicts never imports torch.
ARCHITECTURES: dict[Arch, str] = {
    "linear": "apple.models.dense:Dense",
    "mlp": "apple.models.dense:Dense",
}


@dataclass(frozen=True)
class Lesson:
    """One stage to train. It may read the first `stage.seen` examples, and no others."""

    stage: Stage
    parent: Checkpoint | None
    examples: Examples
    targets_N: NDArray[Any]


@dataclass(frozen=True)
class Learned:
    checkpoint: Checkpoint
    loss: float


@dataclass(frozen=True)
class Backend:
    name: str
    fingerprint: str
    """All that can change bits and is not in a stage's key."""


class Architecture(Protocol):
    def encode(self, rows: pa.Table) -> Examples: ...

    def backend(self, device: Device) -> Backend: ...

    def train(self, lessons: Sequence[Lesson], device: Device) -> list[Learned]:
        """Lessons of different shards. Each has the same bits alone as among the others."""

    def predict(self, checkpoint: Checkpoint, examples: Examples) -> NDArray[np.float64]:
        """For each example, the probability of each class, or the one value."""

    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        """Adds its inputs and `predict` for each shard to the graph, and names their answers.

        Probabilities are float32 [rows, classes], and values float64 [rows, 1].
        """

    def onnx_inputs(self, examples: Examples) -> dict[str, NDArray[Any]]:
        """What that graph takes, by name."""


def architecture(recipe: Recipe, schema: Schema) -> Architecture:
    made: Architecture = resolve_name(ARCHITECTURES[recipe.arch])(recipe, schema)
    return made
