"""An architecture from any torch module."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from apple import repeatable
from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.graph.plan import Stage
from apple.graph.schedule import Schedule, schedule
from apple.models.architecture import Backend, Encoded, Learned, Lesson
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.nets import state
from apple.models.nets.descent import (
    Arrays,
    Descent,
    Material,
    Objective,
    Run,
    Tensors,
    Trained,
    train_eagerly,
)
from apple.models.nets.lanes import Lanes
from apple.recipe import Device, Recipe
from apple.streams import Stream

PROCEDURE = 1
"""Goes up with any change to the trainer that changes trained bits."""
BATCHES_BYTES = 4 << 20
"""How much of a stage's batches is made at once."""


class Net(ABC, Generic[Encoded]):
    """Trains with AdamW, and reads `learning_rate`, `weight_decay` and `batch_size`."""

    draws: ClassVar[int] = 0
    """How many random numbers `batch` gets for each example."""
    clip: ClassVar[float | None] = None
    """The longest that a step's gradient may be."""
    half: ClassVar[bool] = False
    """Whether a GPU computes in bfloat16, and not in TF32. The weights stay float32."""
    shares_frozen: ClassVar[bool] = False
    """Whether the frozen parameters are the same in every shard. Then they exist once, are
    never written to, and stay out of the checkpoints."""
    poison: ClassVar[bool] = False
    """Whether the module may read memory that it has not written."""

    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.schema = recipe, schema
        self._frozen: dict[Device, dict[int, Tensor]] = {}
        self._lanes = Lanes()

    @abstractmethod
    def module(self) -> nn.Module:
        """A new one on the CPU. Torch's generator is seeded, so it may draw its weights there.

        It is called for each shard: build on a `state.replica` of a large frozen part.
        """

    @abstractmethod
    def encode(self, rows: pa.Table, device: Device = "cpu") -> Encoded: ...

    @abstractmethod
    def material(self, lesson: Lesson[Encoded]) -> Material:
        """From the first `lesson.stage.seen` examples alone."""

    def schedule(self, lesson: Lesson[Encoded]) -> Schedule:
        """The rows that `batch` gets, and each step's rate. A short last batch is filled up."""
        return schedule(self.recipe, lesson.stage)

    def batch(self, data: Tensors, rows_B: Tensor, draws_BK: Tensor) -> Tensors:
        """New tensors with a row for each of these, on their device. Draws are below 2 ** 62.

        With a `specimen`, the rows of many steps come at once.
        """
        return tuple(tensor[rows_B] for tensor in data)

    def specimen(self) -> Tensors | None:
        """A made-up batch, if all have its shapes and types. Only then is a step captured."""
        return None

    @abstractmethod
    def loss(self, module: nn.Module, batch: Tensors) -> Tensor:
        """The batch's mean. A step that waits for the GPU, as `.item()` does, is not captured."""

    @abstractmethod
    def predict(self, checkpoint: Checkpoint, examples: Encoded) -> NDArray[np.float64]:
        """Through `loaded`."""

    def versions(self) -> list[str]:
        """What else can change bits, such as a library that the module comes from."""
        return []

    def backend(self, device: Device) -> Backend:
        name = "cpu" if device == "cpu" else "graphs" if self._captures else "eager"
        parts = [*repeatable.fingerprint(device), *self.versions(), f"{name} {PROCEDURE}"]
        return Backend(name, "; ".join(parts))

    def train(self, lessons: Sequence[Lesson[Encoded]], device: Device) -> list[Learned]:
        learned: list[Learned] = []
        with repeatable.deterministic(self.poison):
            while waiting := lessons[len(learned) :]:
                wave = waiting[: self._width(waiting, device)]
                materials = [self.material(lesson) for lesson in wave]
                results = self._trained(wave, materials, device)
                learned += map(self._learned, wave, materials, results)
        return learned

    def loaded(self, checkpoint: Checkpoint, device: Device = "cpu") -> nn.Module:
        """A shard's module in `eval` mode, which is the caller's alone."""
        module = self._copy(device).eval()
        state.load(self._own(module), checkpoint.tensors)
        return module.requires_grad_(False)

    def stream(self, purpose: str, stage: Stage) -> Stream:
        return Stream(purpose, self.recipe.seed, stage.shard.stream(self.recipe), stage.position)

    def start(self, stream: Stream) -> Arrays:
        with repeatable.seeded(stream):
            return state.saved(self._own(self.module()))

    def blank(self) -> Arrays:
        return state.saved(self._own(self._template))

    def carry_out(self, runs: Sequence[Run], device: Device) -> list[Trained]:
        if device == "cuda" and self._captures:
            return self._lanes.train(self, runs)
        return [
            train_eagerly(self.descent(device), self.objective, run, self.at_once) for run in runs
        ]

    def descent(self, device: Device) -> Descent:
        module = self._copy(device).train()
        own = self._own(module)
        kept = set(map(id, own.values()))
        for layer in module.modules():
            # Or a frozen normalisation would write its statistics into what the shards share.
            if not any(layer.children()) and not kept.issuperset(map(id, layer.buffers())):
                layer.eval()
        return Descent(module, own, device, self.recipe.proximal)

    @property
    def objective(self) -> Objective:
        return Objective(self.loss, self.recipe.weight_decay, self.clip, self.half)

    def _own(self, module: nn.Module) -> dict[str, Tensor]:
        return state.trainable(module) if self.shares_frozen else state.tensors_of(module)

    @cached_property
    def _template(self) -> nn.Module:
        with repeatable.seeded(Stream("template")):
            return self.module()

    def _copy(self, device: Device) -> nn.Module:
        template = self._template
        own = {id(t): state.placed(t, device, fresh=True) for t in self._own(template).values()}
        if device not in self._frozen:
            rest = (t for t in state.tensors_of(template).values() if id(t) not in own)
            self._frozen[device] = {id(t): state.placed(t, device, fresh=False) for t in rest}
        return state.replica(template, own | self._frozen[device])

    @cached_property
    def _captures(self) -> bool:
        with repeatable.deterministic(self.poison):
            return self._lanes.can_capture(self)

    @cached_property
    def at_once(self) -> int:
        size = sum(tensor.nbytes for tensor in self.specimen() or ())
        return min(max(BATCHES_BYTES // size, 1), 64) if size else 1

    def _width(self, waiting: Sequence[Lesson[Encoded]], device: Device) -> int:
        """How many stages train at once."""
        return self._lanes.widen(self, len(waiting)) if device == "cuda" and self._captures else 1

    def _trained(
        self, wave: Sequence[Lesson[Encoded]], materials: Sequence[Material], device: Device
    ) -> list[Trained]:
        return self.carry_out(list(map(self._run, wave, materials)), device)

    def _run(self, lesson: Lesson[Encoded], material: Material) -> Run:
        rows_TB, rates_T = self._steps(lesson)
        draws = self.stream("draws", lesson.stage).bits(rows_TB.numel() * self.draws, 62)
        return Run(
            start=self._origin(lesson),
            data=material.data,
            rows_TB=rows_TB.long(),
            draws_TBK=torch.from_numpy(draws.reshape(*rows_TB.shape, self.draws)),
            rates_T=rates_T,
            noise=self.stream("noise", lesson.stage),
            batch=self.batch,
        )

    def _steps(self, lesson: Lesson[Encoded]) -> tuple[Tensor, Tensor]:
        """Each one's rows, and its rate."""
        steps = self.schedule(lesson)
        rows_TB = np.resize(steps.order_M, (len(steps.rates_T), self.recipe.batch_size))
        return torch.from_numpy(rows_TB), torch.from_numpy(steps.rates_T).float()

    def _origin(self, lesson: Lesson[Encoded]) -> Arrays:
        first = Stream("weights", self.recipe.seed, lesson.stage.shard.stream(self.recipe))
        return lesson.parent.tensors if lesson.parent else self.start(first)

    def _learned(self, lesson: Lesson[Any], material: Material, trained: Trained) -> Learned:
        if not trained.finite:
            raise RecipeError(
                f"Training diverged at a learning rate of {self.recipe.learning_rate}. "
                "Train again with a lower --learning-rate."
            )
        records = {RECORDS: np.array([lesson.stage.seen], np.int64)}
        return Learned(Checkpoint(records | material.fitted | trained.tensors), trained.loss)
