"""The job that the MLP benchmarks share: MNIST in equal shards, 784-128-10, batch 64, 20 epochs."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import torch
from torch import Tensor

from apple_kernels.mlp import Mlp, Optimizer, Run, forward

MLP = Mlp(inputs=784, hidden=(128,), outputs=10, loss="cross_entropy")
BATCH_SIZE = 64
EPOCHS = 20
RATES = {"sgd": 0.2, "adam": 0.002}


@dataclass(frozen=True)
class Digits:
    pixels_ND: Tensor
    labels_N: Tensor

    @classmethod
    def read(cls, folder: Path, part: str) -> "Digits":
        """`part` is `train` or `t10k`."""

        def content(name: str, header: int) -> Tensor:
            raw = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
            return torch.frombuffer(bytearray(raw[header:]), dtype=torch.uint8)

        pixels_ND = content("images-idx3", 16).view(-1, MLP.inputs)
        return cls(pixels_ND, content("labels-idx1", 8).long())

    def runs(self, shards: int, optimizer: Optimizer, mlp: Mlp = MLP) -> list[Run]:
        parts = zip(self.pixels_ND.chunk(shards), self.labels_N.chunk(shards), strict=True)
        return [_run(seed, *part, optimizer, mlp) for seed, part in enumerate(parts)]

    def accuracy(self, weights: Sequence[Tensor], mlp: Mlp = MLP) -> float:
        """Of the shards' mean probabilities."""
        inputs_ND = self.pixels_ND / 255
        votes = [forward(mlp, weights_P.cpu(), inputs_ND).softmax(1) for weights_P in weights]
        return float((torch.stack(votes).mean(0).argmax(1) == self.labels_N).double().mean())


def _run(seed: int, pixels_ND: Tensor, labels_N: Tensor, optimizer: Optimizer, mlp: Mlp) -> Run:
    random = torch.Generator().manual_seed(seed)
    weights_P = torch.zeros(mlp.size)
    for matrix, _ in mlp.layers(weights_P):
        matrix.normal_(std=(2 / len(matrix)) ** 0.5, generator=random)
    # Whole batches only, since a captured graph cannot take a short one.
    rows = len(labels_N) // BATCH_SIZE * BATCH_SIZE
    epochs = [torch.randperm(len(labels_N), generator=random)[:rows] for _ in range(EPOCHS)]
    order_M = torch.cat(epochs).int()
    rates_T = torch.full((ceil(len(order_M) / BATCH_SIZE),), RATES[optimizer.kind])
    return Run(weights_P, pixels_ND, labels_N, order_M, rates_T)
