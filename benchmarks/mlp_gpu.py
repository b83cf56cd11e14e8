"""The fused MLP trainer against `bmm` with CUDA graphs, on MNIST.

Usage: python -m benchmarks.mlp_gpu FOLDER_WITH_MNIST_IDX_FILES
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from apple_kernels.mlp import Optimizer, Run, backend, train
from benchmarks.mnist_shards import BATCH_SIZE, EPOCHS, MLP, RATES, Digits

REPEATS = 7


class GraphedBmm:
    """All shards at once by TF32 `bmm`, with the backward written out and an epoch in a graph.

    Preparing the data, capturing, and fetching the weights are not timed.
    """

    def __init__(self, optimizer: Optimizer, runs: Sequence[Run]) -> None:
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        self.rate = RATES[optimizer.kind]
        self.inputs_ND = torch.cat([run.inputs_ND for run in runs]) / 255
        labels_N = torch.cat([run.targets_N for run in runs])
        self.one_hot_NC = functional.one_hot(labels_N, MLP.outputs).float()
        orders = [run.order_M.long() + i * len(run.inputs_ND) for i, run in enumerate(runs)]
        order_SETB = torch.stack(orders).view(len(runs), EPOCHS, -1, BATCH_SIZE)
        self.order_ETSB = order_SETB.permute(1, 2, 0, 3).contiguous()
        self.rows_TSB = self.order_ETSB[0].clone()

        shards = [[*first, *second] for first, second in (MLP.layers(r.weights_P) for r in runs)]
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
        first, first_bias, second, second_bias = self.parameters
        inputs = self.inputs_ND[rows_SB]
        hidden = torch.baddbmm(first_bias, inputs, first).relu_()
        outputs = torch.baddbmm(second_bias, hidden, second)
        errors = outputs.softmax(-1).sub_(self.one_hot_NC[rows_SB])
        if self.adam:
            errors /= BATCH_SIZE
        hidden_errors = torch.ops.aten.threshold_backward(errors @ second.mT, hidden, 0)
        for matrix, bias, values, slopes in (
            (first, first_bias, inputs, hidden_errors),
            (second, second_bias, hidden, errors),
        ):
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


def milliseconds(work: Callable[[], object], before: Callable[[], None] = lambda: None) -> float:
    """The median wall time, after one untimed call that compiles and warms up."""
    times = []
    for _ in range(1 + REPEATS):
        before()
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def on_device(run: Run) -> Run:
    return Run(*(getattr(run, field.name).cuda() for field in fields(run)))


def compare(optimizer: Optimizer, shards: int, digits: Digits, test: Digits) -> str:
    on_host = digits.runs(shards, optimizer)
    resident = [on_device(run) for run in on_host]

    peer = GraphedBmm(optimizer, resident)
    peer_ms = milliseconds(peer.train, before=peer.reset)
    fused_ms = milliseconds(lambda: train(MLP, optimizer, resident, "cuda"))
    host_ms = milliseconds(lambda: train(MLP, optimizer, on_host, "cuda"))

    together = [trained.weights_P for trained in train(MLP, optimizer, resident, "cuda")]
    alone = [train(MLP, optimizer, [run], "cuda")[0].weights_P for run in on_host]
    cells = [
        optimizer.kind,
        shards,
        f"{peer_ms:.1f} ms",
        f"{fused_ms:.2f} ms",
        f"{peer_ms / fused_ms:.1f}x",
        f"{host_ms:.2f} ms",
        f"{test.accuracy(peer.weights()):.2%}",
        f"{test.accuracy(together):.2%}",
        "yes" if all(map(torch.equal, alone, together)) else "NO",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shards", type=int, nargs="+", default=[1, 20, 250])
    arguments = parser.parse_args()
    digits, test = Digits.read(arguments.folder, "train"), Digits.read(arguments.folder, "t10k")

    print(backend(MLP, Optimizer("sgd", BATCH_SIZE), "cuda"))
    print(
        "| Optimizer | Shards | `bmm` with graphs | Fused | Ratio | Fused, data on the host "
        "| Accuracy, `bmm` | Accuracy, fused | Same bits alone |"
    )
    print("| --- " * 9 + "|")
    for optimizer in (Optimizer("sgd", BATCH_SIZE), Optimizer("adam", BATCH_SIZE)):
        for shards in arguments.shards:
            print(compare(optimizer, shards, digits, test), flush=True)


if __name__ == "__main__":
    main()
