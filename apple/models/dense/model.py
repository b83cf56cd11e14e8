"""Training and asking dense layers, through the fused kernels."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from apple.backbones import features as backbone
from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.graph.plan import Shard, Stage
from apple.graph.schedule import schedule
from apple.models import features
from apple.models.architecture import Backend, Learned, Lesson, Stored
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.dense import voting
from apple.models.dense.resident import OnDevice, joined
from apple.models.dense.sparse import narrowed, train_sparse
from apple.models.features import Examples
from apple.models.residence import is_resident, resident_bytes
from apple.models.scaling import Scaling
from apple.recipe import Device, Recipe
from apple.stash import Stash
from apple.streams import Stream
from apple_kernels import mlp as kernel

if TYPE_CHECKING:
    from apple.export.graph import Graph

PROCEDURE = 1
"""Goes up with any change to the start, the schedule or the scaling that changes trained bits."""
PARTS = ("weight", "bias")


class Dense:
    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.schema = recipe, schema
        self.regress = schema.task == "regress"
        self.mlp = kernel.Mlp(
            inputs=features.input_width(recipe, schema),
            hidden=recipe.hidden,
            outputs=1 if self.regress else len(schema.classes),
            loss="squared_error" if self.regress else "cross_entropy",
        )
        self.optimizer = kernel.Optimizer(
            recipe.optimizer, recipe.batch_size, recipe.weight_decay, proximal=recipe.proximal
        )

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Examples:
        if self.recipe.backbone:
            features_ND = backbone.of(rows, self.recipe, self.schema, device)
            return Examples(features_ND, np.empty((len(rows), 0)))
        return features.encode(rows, self.recipe, self.schema)

    def resident(
        self, slices: Sequence[Stored], last: Stage, stash: Stash[OnDevice], device: Device
    ) -> AbstractContextManager[tuple[OnDevice, NDArray[Any]]] | None:
        if not is_resident(self.recipe, self.schema, last.seen, stash.room):
            if resident_bytes(self.recipe, self.schema, last.seen):
                # It would be in memory twice, and push all the others out and not stay itself.
                stash.clear()
            return None

        def encode(rows: pa.Table) -> tuple[Examples, NDArray[Any]]:
            return self.encode(rows, device), features.targets(rows, self.schema)

        return joined(slices, encode, last.family, stash, device)

    def backend(self, device: Device) -> Backend:
        trainer = kernel.backend(narrowed(self.mlp, self.recipe.sparsity), self.optimizer, device)
        fingerprint = f"{trainer.fingerprint}; numpy {np.__version__}; procedure {PROCEDURE}"
        if self.recipe.backbone:
            fingerprint += f"; on {backbone.fingerprint(self.recipe, self.schema, device)}"
        return Backend(trainer.name, fingerprint)

    def train(
        self, lessons: Sequence[Lesson[Examples | OnDevice]], device: Device
    ) -> list[Learned]:
        runs, fitted = zip(*map(self._prepare, lessons), strict=True)
        learned = []
        results = train_sparse(self.mlp, self.recipe.sparsity, self.optimizer, runs, device)
        for trained, tensors in zip(results, fitted, strict=True):
            if not np.isfinite(trained.weights_P.numpy()).all():
                raise RecipeError(
                    f"Training diverged at a learning rate of {self.recipe.learning_rate}. "
                    "Train again with a lower --learning-rate."
                )
            tensors |= self._layers(trained.weights_P)
            learned.append(Learned(Checkpoint(tensors), trained.loss))
        return learned

    def blank(self) -> dict[str, NDArray[Any]]:
        return self._layers(torch.zeros(self.mlp.size))

    def predict(self, checkpoint: Checkpoint, examples: Examples) -> NDArray[np.float64]:
        inputs_ND = _scaled(examples, Scaling.stored(checkpoint, "numbers"), None)
        outputs_NC = kernel.forward(self._shape(checkpoint), self._weights(checkpoint), inputs_ND)
        return self._answers(checkpoint, outputs_NC)

    def predict_few(self, checkpoint: Checkpoint, examples: Examples) -> NDArray[np.float64]:
        values = _scaled(examples, Scaling.stored(checkpoint, "numbers"), None).numpy()
        values = values / np.float32(255 if values.dtype == np.uint8 else 1)
        for index in range(len(self.mlp.shapes)):
            matrix, bias = (checkpoint.tensors[f"layers.{index}.{part}"] for part in PARTS)
            values = np.einsum("nd,dh->nh", values.clip(0) if index else values, matrix) + bias
        return self._answers(checkpoint, torch.from_numpy(values))

    def vote(
        self, voters: Sequence[tuple[Checkpoint, float]], examples: Examples
    ) -> NDArray[np.float64] | None:
        weights = sum(self._shape(shard).size for shard, _ in voters)
        if not voting.is_worthwhile(len(examples.inputs_ND), weights):
            return None
        return voting.vote([self._voter(*voter) for voter in voters], examples)

    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        from apple.models.dense.export import DenseGraph  # here, so that training loads no onnx

        dense = DenseGraph(graph, self.recipe, self.schema, int8)
        first = dense.inputs()
        return [dense.answer(first, shard) for shard in shards]

    def onnx_inputs(self, examples: Examples) -> dict[str, NDArray[Any]]:
        if self.recipe.backbone:
            return {"features": examples.inputs_ND}
        if self.schema.image_shape:
            return {"pixels": examples.inputs_ND.reshape(-1, *self.schema.image_shape)}
        buckets_NB = examples.inputs_ND[:, 2 * examples.numbers_NK.shape[1] :]
        inputs = {"numbers": examples.numbers_NK, "buckets": np.ascontiguousarray(buckets_NB)}
        return {name: values for name, values in inputs.items() if values.shape[1]}

    def _prepare(
        self, lesson: Lesson[Examples | OnDevice]
    ) -> tuple[kernel.Run, dict[str, NDArray[Any]]]:
        """A stage's run, and the tensors that it fits on the way."""
        stage = lesson.stage
        numbers = lesson.scaling("numbers", lesson.examples.numbers_NK[: stage.seen])
        tensors = {RECORDS: np.array([stage.seen], np.int64), **numbers.tensors("numbers")}
        targets_N = lesson.targets_N[: stage.seen]
        if self.regress:
            target = lesson.scaling("target", targets_N[:, None])
            tensors |= target.tensors("target")
            targets_N = target.apply(targets_N[:, None]).ravel()

        steps = schedule(self.recipe, stage)
        run = kernel.Run(
            weights_P=self._weights(lesson.parent) if lesson.parent else self._start(stage.shard),
            inputs_ND=_scaled(lesson.examples, numbers, stage.seen),
            targets_N=torch.from_numpy(targets_N),
            order_M=torch.from_numpy(steps.order_M),
            rates_T=torch.from_numpy(steps.rates_T),
        )
        return run, tensors

    def _start(self, shard: Shard) -> torch.Tensor:
        stream = Stream("weights", self.recipe.seed, shard.stream(self.recipe))
        weights_P = torch.zeros(self.mlp.size)
        # A linear model has no symmetry to break, and noise would only have to be unlearned.
        for weight, _ in self.mlp.layers(weights_P) if self.recipe.hidden else ():
            drawn = stream.uniform(weight.numel(), math.sqrt(6 / sum(weight.shape)))
            weight.copy_(torch.from_numpy(drawn).view_as(weight))
        return weights_P

    def _layers(self, weights_P: torch.Tensor) -> dict[str, NDArray[Any]]:
        return {
            f"layers.{index}.{part}": tensor.numpy()
            for index, layer in enumerate(self.mlp.layers(weights_P))
            for part, tensor in zip(PARTS, layer, strict=True)
        }

    def _answers(self, checkpoint: Checkpoint, outputs_NC: torch.Tensor) -> NDArray[np.float64]:
        if self.regress:
            return Scaling.stored(checkpoint, "target").undo(outputs_NC.numpy())
        return outputs_NC.double().softmax(1).numpy()

    def _voter(self, shard: Checkpoint, share: float) -> voting.Voter:
        numbers = Scaling.stored(shard, "numbers")
        target = Scaling.stored(shard, "target") if self.regress else None
        return voting.Voter(self._shape(shard), self._weights(shard), share, numbers, target)

    def _shape(self, checkpoint: Checkpoint) -> kernel.Mlp:
        """A segment has widths of its own, and a download does not say which shard is which."""
        if not self.recipe.segments:
            return self.mlp
        biases = (checkpoint.tensors[f"layers.{i}.bias"] for i in range(len(self.mlp.hidden)))
        return replace(self.mlp, hidden=tuple(map(len, biases)))

    def _weights(self, checkpoint: Checkpoint) -> torch.Tensor:
        parts = [
            checkpoint.tensors[f"layers.{index}.{part}"].ravel()
            for index in range(len(self.mlp.shapes))
            for part in PARTS
        ]
        return torch.from_numpy(np.concatenate(parts))


def _scaled(examples: Examples | OnDevice, scaling: Scaling, count: int | None) -> torch.Tensor:
    """The first `count` inputs, with the numbers written into the places left for them."""
    if isinstance(examples, OnDevice):
        return examples.scaled(scaling.apply(examples.numbers_NK[:count]))
    inputs_ND, numbers_NK = examples.inputs_ND[:count], examples.numbers_NK[:count]
    if width := numbers_NK.shape[1]:
        inputs_ND[:, :width] = scaling.apply(numbers_NK)
    return torch.from_numpy(inputs_ND)
