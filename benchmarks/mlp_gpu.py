"""The fused MLP trainer against `bmm` with CUDA graphs, on MNIST.

Usage: python -m benchmarks.mlp_gpu FOLDER_WITH_MNIST_IDX_FILES [--shards N...] [--json FILE]
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import product
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from apple_kernels.mlp import Mlp, Optimizer, Run, train
from benchmarks.kernel_figures import (
    Figure,
    card,
    check_accuracy,
    least_gpu_seconds,
    parser,
    report,
)
from benchmarks.mnist_shards import BATCH_SIZE, EPOCHS, MLP, RATES, Digits

REPEATS = 7
SHARDS = 20
TARGET = 10
Kind = Literal["sgd", "adam"]
NAMES: dict[Kind, str] = {"sgd": "SGD", "adam": "Adam"}
OTHERS = [replace(MLP, hidden=hidden) for hidden in ((256,), (128, 64), (256, 128), (100, 50))]
"""The first, with Adam, is the default `mlp`."""


class GraphedBmm:
    """All shards at once by TF32 `bmm`, with the backward written out and an epoch in a graph.

    Preparing the data, capturing, and fetching the weights are not timed.
    """

    def __init__(self, mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> None:
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        self.rate = RATES[optimizer.kind]
        self.inputs_ND = torch.cat([run.inputs_ND for run in runs]) / 255
        labels_N = torch.cat([run.targets_N for run in runs])
        self.one_hot_NC = functional.one_hot(labels_N, mlp.outputs).float()
        orders = [run.order_M.long() + i * len(run.inputs_ND) for i, run in enumerate(runs)]
        order_SETB = torch.stack(orders).view(len(runs), EPOCHS, -1, BATCH_SIZE)
        self.order_ETSB = order_SETB.permute(1, 2, 0, 3).contiguous()
        self.rows_TSB = self.order_ETSB[0].clone()

        shards = [[part for layer in mlp.layers(r.weights_P) for part in layer] for r in runs]
        self.start = [
            torch.stack([torch.atleast_2d(part) for part in parts])
            for parts in zip(*shards, strict=True)
        ]
        self.parameters = [part.clone() for part in self.start]
        self.adam = None
        if optimizer.kind == "adam":
            self.adam = torch.optim.Adam(self.parameters, self.rate, fused=True, capturable=True)

        self.step(self.rows_TSB[0])
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            for rows_SB in self.rows_TSB:
                self.step(rows_SB)

    def step(self, rows_SB: Tensor) -> None:
        layers = list(zip(self.parameters[::2], self.parameters[1::2], strict=True))
        inputs = [self.inputs_ND[rows_SB]]
        for matrix, bias in layers[:-1]:
            inputs.append(torch.baddbmm(bias, inputs[-1], matrix).relu_())
        outputs = torch.baddbmm(layers[-1][1], inputs[-1], layers[-1][0])
        errors = [outputs.softmax(-1).sub_(self.one_hot_NC[rows_SB])]
        if self.adam:
            errors[0] /= BATCH_SIZE
        for (matrix, _), hidden in zip(layers[:0:-1], inputs[:0:-1], strict=True):
            errors.insert(0, torch.ops.aten.threshold_backward(errors[0] @ matrix.mT, hidden, 0))
        for (matrix, bias), values, slopes in zip(layers, inputs, errors, strict=True):
            if self.adam:
                matrix.grad, bias.grad = values.mT @ slopes, slopes.sum(1, keepdim=True)
            else:
                matrix.baddbmm_(values.mT, slopes, alpha=-self.rate / BATCH_SIZE)
                bias.add_(slopes.sum(1, keepdim=True), alpha=-self.rate / BATCH_SIZE)
        if self.adam:
            self.adam.step()

    def reset(self) -> None:
        for parameter, start in zip(self.parameters, self.start, strict=True):
            parameter.copy_(start)
            for moment in self.adam.state[parameter].values() if self.adam else ():
                moment.zero_()

    def train(self) -> None:
        for rows_TSB in self.order_ETSB:
            self.rows_TSB.copy_(rows_TSB)
            self.graph.replay()

    def weights(self) -> list[Tensor]:
        return list(torch.cat([part.flatten(1) for part in self.parameters], dim=1).cpu())


def seconds(
    work: Callable[[], object], before: Callable[[], None] = lambda: None, repeats: int = REPEATS
) -> float:
    """The median wall time, after one untimed call that compiles and warms up."""
    times = []
    for _ in range(1 + repeats):
        before()
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def on_device(run: Run) -> Run:
    return Run(*(getattr(run, field.name).cuda() for field in fields(run)))


def operations(mlp: Mlp, rows: float) -> float:
    """Of training on so many rows: three products for each layer, but two for the first."""
    matrices = [inputs * outputs for inputs, outputs in mlp.shapes]
    return 2 * rows * (3 * sum(matrices) - matrices[0])


def least_seconds(mlp: Mlp, rows: float, distinct_rows: int) -> float:
    """The products, or one reading of the pixels."""
    return least_gpu_seconds(operations(mlp, rows), torch.bfloat16, distinct_rows * mlp.inputs)


def compare(mlp: Mlp, kind: Kind, shards: int, digits: Digits, test: Digits) -> Figure:
    optimizer = Optimizer(kind, BATCH_SIZE)
    on_host = digits.runs(shards, optimizer, mlp)
    resident = [on_device(run) for run in on_host]

    peer = GraphedBmm(mlp, optimizer, resident)
    peer_seconds = seconds(peer.train, before=peer.reset, repeats=3)
    fused_seconds = seconds(lambda: train(mlp, optimizer, resident, "cuda"))
    host_seconds = seconds(lambda: train(mlp, optimizer, on_host, "cuda"), repeats=3)

    together = [trained.weights_P for trained in train(mlp, optimizer, resident, "cuda")]
    alone = [train(mlp, optimizer, [run], "cuda")[0].weights_P for run in resident]
    assert all(map(torch.equal, alone, together)), "a shard's bits depend on its neighbours"
    ours, theirs = test.accuracy(together, mlp), test.accuracy(peer.weights(), mlp)
    check_accuracy(ours, theirs)
    widths = "-".join(map(str, (mlp.inputs, *mlp.hidden, mlp.outputs)))
    case = f"{widths}, {NAMES[kind]}, {shards} shard{'s' * (shards > 1)}"
    print(f"{case}: {host_seconds * 1e3:.2f} ms with the data on the host", file=sys.stderr)
    return Figure(
        "MLP",
        f"{case}, {ours:.2%} right",
        fused_seconds,
        f"`bmm` with graphs, {theirs:.2%} right",
        peer_seconds,
        least_seconds(mlp, sum(len(run.order_M) for run in on_host), len(digits.labels_N)),
        card(),
        TARGET if shards == SHARDS else None,
    )


def figures_of(folder: Path, counts: Sequence[int]) -> Iterator[Figure]:
    digits, test = Digits.read(folder, "train"), Digits.read(folder, "t10k")
    for mlp, kind, shards in [*product([MLP], NAMES, counts), *product(OTHERS, NAMES, [SHARDS])]:
        yield compare(mlp, kind, shards, digits, test)


def figures(data: Path) -> Iterator[Figure]:
    return figures_of(data / "mnist", [SHARDS])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--shards", type=int, nargs="+", default=[1, SHARDS, 250])
    given = arguments.parse_args()
    report(figures_of(given.folder, given.shards), given.json)


if __name__ == "__main__":
    main()
