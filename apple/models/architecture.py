"""What the build graph asks of a kind of model. None of it is about forgetting."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, runtime_checkable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.graph.plan import Stage
from apple.models.checkpoint import Checkpoint
from apple.models.profile import Profile
from apple.models.scaling import Scaling
from apple.recipe import Arch, Device, Recipe
from apple.stash import Stash

if TYPE_CHECKING:
    from apple.export.graph import Graph

Encoded = TypeVar("Encoded")
"""Rows in the form that one architecture reads."""

ARCHITECTURES: dict[Arch, str] = {
    "ridge": "apple.models.ridge:PROFILE",
    "linear": "apple.models.dense:PROFILE",
    "mlp": "apple.models.dense:PROFILE",
    "lora": "apple.models.lora:PROFILE",
    "trees": "apple.models.trees:PROFILE",
    "cnn": "apple.models.cnn:PROFILE",
    "resnet": "apple.models.resnet:PROFILE",
    "vit": "apple.models.vit:PROFILE",
    "module": "apple.models.module:PROFILE",
    "gated-conv": "apple.models.gated_conv:PROFILE",
    "scattering": "apple.models.scattering:PROFILE",
}


@dataclass(frozen=True)
class Lesson(Generic[Encoded]):
    """One stage to train. It may read the first `stage.seen` examples, and no others."""

    stage: Stage
    parent: Checkpoint | None
    examples: Encoded
    targets_N: NDArray[Any]
    cores: int = 1
    """How many it may use, where that changes no bit."""
    secret: bytes = field(default=b"", repr=False)
    """Keys the noise of a private model. It is the registry's, or at a site the site's own."""
    scalings: Checkpoint | None = None
    """Those that a cohort has agreed on. With none, the stage fits its own."""

    def scaling(self, name: str, numbers_NK: NDArray[np.float64]) -> Scaling:
        return Scaling.stored(self.scalings, name) if self.scalings else Scaling.fit(numbers_NK)


@dataclass(frozen=True)
class Learned:
    checkpoint: Checkpoint
    loss: float
    sums: Checkpoint | None = None
    """What an `Additive` architecture can amend. No prediction reads it."""
    costs: dict[str, float] | None = None
    """Kept with the stage, to say how long amending it will take."""


@dataclass(frozen=True)
class Stored:
    """A slice that need not be read where its examples have been kept."""

    read: Callable[[], pa.Table]
    name: str | None = None
    """It never comes to mean other rows. Without one, nothing is kept."""


@dataclass(frozen=True)
class Backend:
    name: str
    fingerprint: str
    """All that can change bits and is not in a stage's key."""


class Architecture(Protocol[Encoded]):
    def encode(self, rows: pa.Table, device: Device = "cpu") -> Encoded:
        """No row's encoding depends on another row."""

    def backend(self, device: Device) -> Backend: ...

    def train(self, lessons: Sequence[Lesson[Encoded]], device: Device) -> list[Learned]:
        """Lessons of different shards. Each has the same bits alone as among the others."""

    def predict(self, checkpoint: Checkpoint, examples: Encoded) -> NDArray[np.float64]:
        """For each example, the probability of each class, or the one value."""


@runtime_checkable
class Additive(Architecture[Encoded], Protocol):
    def amend(
        self, sums: Checkpoint, added: pa.Table, removed: pa.Table, device: Device, cores: int
    ) -> Learned | None:
        """The very bytes that `train` gives on the changed records, or None if it must be asked."""


@runtime_checkable
class Prompt(Architecture[Encoded], Protocol):
    def predict_few(self, checkpoint: Checkpoint, examples: Encoded) -> NDArray[np.float64]:
        """`predict` to its last bits or so, with no threads to wake and no weights to copy."""


@runtime_checkable
class Resident(Architecture[Encoded], Protocol):
    def resident(
        self, slices: Sequence[Stored], last: Stage, stash: Stash[Any], device: Device
    ) -> AbstractContextManager[tuple[Encoded, NDArray[Any]]] | None:
        """The examples and targets of the chain that ends in `last`, by way of the stash.

        None if the recipe bars it, or they would not fit.
        """


@runtime_checkable
class Averaged(Architecture[Encoded], Protocol):
    def blank(self) -> dict[str, NDArray[Any]]:
        """Tensors with the names, types and shapes of those that it learns."""


@runtime_checkable
class Voting(Architecture[Encoded], Protocol):
    def vote(
        self, voters: Sequence[tuple[Checkpoint, float]], examples: Encoded
    ) -> NDArray[np.float64] | None:
        """The sum of each shard's `predict` times its share, made on a GPU.

        None where there is no such GPU, or too little work for one.
        """


@runtime_checkable
class Exportable(Architecture[Encoded], Protocol):
    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        """Adds its inputs and `predict` for each shard to the graph, and names their answers.

        Probabilities are float32 [rows, classes], and values float64 [rows, 1].
        """

    def onnx_inputs(self, examples: Encoded) -> dict[str, NDArray[Any]]:
        """What that graph takes, by name."""


@cache
def profile(arch: Arch) -> Profile:
    found: Profile = resolve_name(ARCHITECTURES[arch])
    return found


def architecture(recipe: Recipe, schema: Schema) -> Architecture[Any]:
    made: Architecture[Any] = resolve_name(profile(recipe.arch).model)(recipe, schema)
    if recipe.epsilon:
        made = resolve_name("apple.privacy.model:private")(made, recipe, schema)
    return made


def require_export(recipe: Recipe) -> None:
    if not profile(recipe.arch).exports:
        able = ", ".join(arch for arch in ARCHITECTURES if profile(arch).exports)
        raise RecipeError(
            f"A model of the architecture {recipe.arch} has no ONNX form; these have: {able}. "
            "`apple download` and `apple.load` give its predictions with no server."
        )


def exportable(recipe: Recipe, schema: Schema) -> Exportable[Any]:
    require_export(recipe)
    model = architecture(recipe, schema)
    assert isinstance(model, Exportable)
    return model
