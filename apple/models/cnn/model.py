"""A plain convolutional network."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import nn

from apple import repeatable
from apple.models.architecture import Backend, Lesson
from apple.models.cnn.fused import Fused
from apple.models.features import Examples
from apple.models.nets.base import PROCEDURE
from apple.models.nets.descent import Material, Trained
from apple.models.nets.images import ExportableImageNet
from apple.models.nets.normalisation import normalisation
from apple.recipe import Device
from apple_kernels.cnn import Run

_IN_THE_KERNELS = (
    *("module", "descent", "objective", "carry_out", "clip", "half", "shares_frozen"),
    *("inputs", "draws", "batch", "specimen", "prepared", "forward", "loss"),
)
"""A subclass that changes any of these trains as a module."""


class Cnn(ExportableImageNet):
    def module(self) -> nn.Module:
        height, width, channels = self.shape
        layers: list[nn.Module] = []
        for level, wider in enumerate(self.recipe.hidden):
            size = 3 if level else 5
            # Pooling first leaves the normalisation and the ReLU a quarter of the work.
            layers += [
                nn.Conv2d(channels, wider, size, padding=size // 2, bias=False),
                nn.MaxPool2d(2, ceil_mode=True),
                normalisation(self.recipe, wider),
                nn.ReLU(inplace=True),
            ]
            height, width, channels = -(-height // 2), -(-width // 2), wider
        head = nn.Linear(height * width * channels, self.outputs)
        module = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(self.recipe.dropout), head)
        return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]

    def backend(self, device: Device) -> Backend:
        if not self._fuses(device):
            return super().backend(device)
        parts = [*repeatable.fingerprint(device), *self.versions(), *self._fused.versions()]
        return Backend("fused", "; ".join([*parts, f"fused {PROCEDURE}"]))

    def _fuses(self, device: Device) -> bool:
        plain = all(getattr(type(self), name) is getattr(Cnn, name) for name in _IN_THE_KERNELS)
        return device == "cuda" and plain and not self.recipe.epsilon and self._fused.can_train

    @cached_property
    def _fused(self) -> Fused:
        own = self._own(self._template)
        return Fused(self.recipe, self.schema, self.outputs, self.temperature, own)

    def _width(self, waiting: Sequence[Lesson[Examples]], device: Device) -> int:
        if not self._fuses(device):
            return super()._width(waiting, device)
        if len(waiting) == 1:  # asking for the free memory takes a millisecond
            return 1
        return self._fused.most_runs(max(lesson.stage.seen for lesson in waiting))

    def _trained(
        self, wave: Sequence[Lesson[Examples]], materials: Sequence[Material], device: Device
    ) -> list[Trained]:
        if not self._fuses(device):
            return super()._trained(wave, materials, device)
        starts, runs = list(map(self._origin, wave)), []
        for lesson, start, material in zip(wave, starts, materials, strict=True):
            pixels_NHWC, targets_N = material.data
            rows_TB, rates_T = self._steps(lesson)
            draws, noise = (self.stream(use, lesson.stage).key for use in ("draws", "noise"))
            state_P = self._fused.flat(start)
            runs.append(Run(state_P, pixels_NHWC, targets_N, rows_TB.int(), rates_T, draws, noise))
        return self._fused.train(runs, starts)
