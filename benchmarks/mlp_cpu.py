"""The CPU trainer, a process for each core, against the eager autograd loop, on MNIST.

Usage: python -m benchmarks.mlp_cpu FOLDER_WITH_MNIST_IDX_FILES
"""

import argparse
import multiprocessing
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.synchronize import Barrier
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apple_kernels.mlp import Optimizer, Run, backend, train
from benchmarks.mnist_shards import BATCH_SIZE, MLP, RATES, Digits

SHARDS = 20

# A worker's own copy of the job, so that neither side is timed moving data.
_runs: list[Run] = []


def eager(optimizer: Optimizer, run: Run) -> Tensor:
    """The usual loop at its best: bare tensors, no data loader, and a fused optimizer."""
    parameters = [
        part.clone().requires_grad_() for layer in MLP.layers(run.weights_P) for part in layer
    ]
    first, first_bias, second, second_bias = parameters
    kind = torch.optim.Adam if optimizer.kind == "adam" else torch.optim.SGD
    descent = kind(parameters, RATES[optimizer.kind], fused=True)
    inputs_ND = run.inputs_ND / 255
    for rows_B in torch.split(run.order_M.long(), BATCH_SIZE):
        descent.zero_grad()
        hidden = torch.addmm(first_bias, inputs_ND.index_select(0, rows_B), first).relu_()
        outputs = torch.addmm(second_bias, hidden, second)
        functional.cross_entropy(outputs, run.targets_N[rows_B]).backward()
        descent.step()
    return torch.cat([part.detach().flatten() for part in parameters])


def time_eager(
    optimizer: Optimizer, runs: Sequence[Run], threads: int
) -> tuple[float, list[Tensor]]:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    eager(optimizer, runs[0])
    start = time.perf_counter()
    weights = [eager(optimizer, run) for run in runs]
    return time.perf_counter() - start, weights


def start_worker(folder: Path, optimizer: Optimizer, ready: Barrier) -> None:
    torch.set_num_threads(1)
    _runs.extend(Digits.read(folder, "train").runs(SHARDS, optimizer))
    train_shard(optimizer, 0)
    ready.wait()


def train_shard(optimizer: Optimizer, shard: int) -> NDArray[np.float32]:
    [trained] = train(MLP, optimizer, [_runs[shard]], "cpu")
    return trained.weights_P.numpy()


def time_workers(optimizer: Optimizer, folder: Path, cores: int) -> tuple[float, list[Tensor]]:
    """Workers are warm, as a running server's are."""
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Barrier(cores)
    with ProcessPoolExecutor(cores, spawn, start_worker, (folder, optimizer, ready)) as workers:
        # Trivial tasks start the workers, and return only once all of them are ready.
        list(workers.map(abs, range(cores)))
        start = time.perf_counter()
        weights = list(workers.map(partial(train_shard, optimizer), range(SHARDS)))
        return time.perf_counter() - start, [torch.from_numpy(shard) for shard in weights]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--optimizer", choices=RATES, default="sgd")
    arguments = parser.parse_args()
    optimizer = Optimizer(arguments.optimizer, BATCH_SIZE)
    runs = Digits.read(arguments.folder, "train").runs(SHARDS, optimizer)
    test = Digits.read(arguments.folder, "t10k")

    print(backend(MLP, optimizer, "cpu"))
    print("| Trainer | Time | Accuracy |\n| --- | --- | --- |")

    def report(trainer: str, seconds: float, weights: list[Tensor]) -> float:
        print(f"| {trainer} | {seconds:.2f} s | {test.accuracy(weights):.2%} |", flush=True)
        return seconds

    ours = report(
        f"`train`, {arguments.cores} processes",
        *time_workers(optimizer, arguments.folder, arguments.cores),
    )
    peer = min(
        report(f"Eager loop, threads: {threads}", *time_eager(optimizer, runs, threads))
        for threads in range(1, arguments.cores + 1)
    )
    print(f"\n{peer / ours:.2f}x the eager loop at its best thread count")


if __name__ == "__main__":
    main()
