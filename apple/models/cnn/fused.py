"""A `cnn`'s recipe and checkpoints, as its kernels take them."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from apple.data.schema import Schema
from apple.models.nets import state
from apple.models.nets.descent import Arrays, Trained
from apple.recipe import Recipe
from apple_kernels import cnn


class Fused:
    def __init__(
        self,
        recipe: Recipe,
        schema: Schema,
        outputs: int,
        temperature: float | None,
        own: Mapping[str, Tensor],
    ) -> None:
        assert schema.image_shape
        self.net = cnn.ConvNet(
            schema.image_shape,
            recipe.hidden,
            outputs,
            "squared_error"
            if schema.task == "regress"
            else ("soft_cross_entropy" if temperature else "cross_entropy"),
        )
        self.optimizer = cnn.Optimizer(
            recipe.batch_size,
            recipe.weight_decay,
            recipe.dropout,
            recipe.proximal,
            temperature or 1,
        )
        self.augmentation = cnn.Augmentation(recipe.shift, recipe.flip, recipe.warp)
        self._own = own
        layers = dict.fromkeys(name.rpartition(".")[0] for name in own)
        parts = ("weight", "bias", "running_mean", "running_var")
        names = (f"{layer}.{part}" for layer in layers for part in parts)
        self._names = [state.PREFIX + name for name in names if name in own]
        self._counts = [state.PREFIX + name for name in own if name.endswith("batches_tracked")]

    @cached_property
    def can_train(self) -> bool:
        return cnn.can_train(self.net, self.optimizer)

    def versions(self) -> list[str]:
        return cnn.fingerprint(self.net, self.optimizer)

    def most_runs(self, images: int) -> int:
        return cnn.most_runs(self.net, self.optimizer, images * math.prod(self.net.image))

    def flat(self, tensors: Arrays) -> Tensor:
        state.require_fit(self._own, tensors)
        parts = [tensors[name].ravel() for name in self._names]
        return torch.from_numpy(np.concatenate(parts, dtype=np.float32))

    def named(self, state_P: Tensor) -> Arrays:
        return dict(zip(self._names, map(Tensor.numpy, self.net.tensors(state_P)), strict=True))

    def train(self, runs: Sequence[cnn.Run], starts: Sequence[Arrays]) -> list[Trained]:
        results = cnn.train(self.net, self.optimizer, self.augmentation, runs)
        return [
            Trained(
                self.named(result.state_P)
                | {
                    name: np.array(start[name] + len(run.rates_T), np.int64)
                    for name in self._counts
                },
                result.loss,
            )
            for run, start, result in zip(runs, starts, results, strict=True)
        ]
