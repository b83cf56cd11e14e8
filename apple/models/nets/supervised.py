"""Nets that give each row a class or a value."""

from abc import abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from apple.models.architecture import Encoded, Lesson
from apple.models.checkpoint import Checkpoint
from apple.models.nets.base import Net
from apple.models.nets.descent import Arrays, Material, Tensors
from apple.models.scaling import Scaling
from apple.recipe import Device


class Supervised(Net[Encoded]):
    """Its data and its batches are the module's inputs, and then the targets."""

    @property
    def outputs(self) -> int:
        return 1 if self.schema.task == "regress" else len(self.schema.classes)

    @property
    def temperature(self) -> float | None:
        """Where the targets are probabilities, [rows, classes]: what they were softened by."""
        return None

    @abstractmethod
    def inputs(self, examples: Encoded, count: int | None, fitted: Arrays) -> Tensors:
        """Those of the first `count` examples, or of all."""

    def fit(self, lesson: Lesson[Encoded]) -> Arrays:
        """What `inputs` needs to know of the examples that the stage sees."""
        return {}

    def forward(self, module: nn.Module, inputs: Tensors) -> Tensor:
        """[rows, outputs]: logits, or the standardised value."""
        outputs_BC: Tensor = module(*inputs)
        return outputs_BC

    def rows_in_a_pass(self, device: Device) -> int:
        """Of a prediction."""
        return 256

    def made_up_targets(self) -> Tensor:
        """For a `specimen`."""
        places_B = torch.arange(self.recipe.batch_size)
        return places_B % 3 - 1.0 if self.schema.task == "regress" else places_B % self.outputs

    def material(self, lesson: Lesson[Encoded]) -> Material:
        seen = lesson.stage.seen
        fitted, targets_N = self.fit(lesson), lesson.targets_N[:seen]
        if self.schema.task == "regress":
            target = lesson.scaling("target", targets_N[:, None])
            fitted |= target.tensors("target")
            targets_N = target.apply(targets_N[:, None]).ravel()
        inputs = self.inputs(lesson.examples, seen, fitted)
        return Material((*inputs, torch.from_numpy(targets_N)), fitted)

    def loss(self, module: nn.Module, batch: Tensors) -> Tensor:
        outputs_BC, targets_B = self.forward(module, batch[:-1]).float(), batch[-1]
        if self.schema.task == "regress":
            return 0.5 * functional.mse_loss(outputs_BC[:, 0], targets_B)
        if heat := self.temperature:
            # The square keeps the gradients at one size, whatever the temperature (Hinton et al.).
            return heat**2 * functional.cross_entropy(outputs_BC / heat, targets_B)
        return functional.cross_entropy(outputs_BC, targets_B)

    def predict(
        self, checkpoint: Checkpoint, examples: Encoded, device: Device = "cpu"
    ) -> NDArray[np.float64]:
        module, size = self.loaded(checkpoint, device), self.rows_in_a_pass(device)
        inputs = self.inputs(examples, None, checkpoint.tensors)
        half = self.half and device == "cuda"
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=half):
            parts = [
                self.forward(module, tuple(tensor.to(device) for tensor in rows))
                for rows in zip(*(torch.split(tensor, size) for tensor in inputs), strict=True)
            ]
        outputs_NC = torch.cat(parts).float().cpu()
        if self.schema.task == "regress":
            return Scaling.stored(checkpoint, "target").undo(outputs_NC.numpy())
        return outputs_NC.double().softmax(1).numpy()
