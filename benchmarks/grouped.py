"""The grouped trainer against `bmm` with graphs and `torch.compile`: MNIST in 20 shards.

Usage: python -m benchmarks.grouped DATA [--json FILE]

A figure is the whole `train` call, with the data on the GPU, against the faster peer. Both peers'
times are printed.
"""

import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from apple_kernels.mlp import Mlp, Optimizer, Run, backend, train
from benchmarks.compiled_mlps import Compiled
from benchmarks.kernel_figures import (
    Figure,
    card,
    check_accuracy,
    least_gpu_seconds,
    parser,
    report,
)
from benchmarks.mlp_gpu import NAMES, GraphedBmm, on_device, operations, seconds
from benchmarks.mnist_shards import BATCH_SIZE, MLP, Digits

SHARDS, REPEATS = 20, 3
PEERS = {"`bmm` with graphs": GraphedBmm, "`torch.compile` with graphs": Compiled}
CASES = [
    (replace(MLP, hidden=(1024, 1024)), Optimizer("sgd", BATCH_SIZE)),
    (replace(MLP, hidden=(1024, 1024)), Optimizer("adam", BATCH_SIZE)),
    (replace(MLP, hidden=(256, 256, 256)), Optimizer("adam", BATCH_SIZE)),
    (replace(MLP, hidden=()), Optimizer("adam", BATCH_SIZE)),
]


def widths(mlp: Mlp) -> str:
    return "-".join(map(str, (mlp.inputs, *mlp.hidden, mlp.outputs)))


def resident_runs(data: Path, mlp: Mlp, optimizer: Optimizer) -> list[Run]:
    return [*map(on_device, Digits.read(data / "mnist", "train").runs(SHARDS, optimizer, mlp))]


def compile_peer(data: Path, mlp: Mlp, optimizer: Optimizer) -> None:
    """Into the compiler's cache on disk."""
    Compiled(mlp, optimizer, resident_runs(data, mlp, optimizer))


def least_seconds(mlp: Mlp, optimizer: Optimizer, steps: int) -> float:
    """The products, or moving each weight and its moments both ways, unless the cache has them."""
    state_bytes = SHARDS * mlp.size * {"sgd": 4, "adam": 10}[optimizer.kind]
    is_cached = state_bytes < torch.cuda.get_device_properties().L2_cache_size
    moved_bytes = 0 if is_cached else 2 * state_bytes
    products = operations(mlp, SHARDS * BATCH_SIZE)
    return steps * least_gpu_seconds(products, torch.bfloat16, moved_bytes)


def compare(data: Path, mlp: Mlp, optimizer: Optimizer) -> Figure:
    assert backend(mlp, optimizer, "cuda").name == "grouped"
    runs, test = resident_runs(data, mlp, optimizer), Digits.read(data / "mnist", "t10k")
    case = f"{widths(mlp)}, {NAMES[optimizer.kind]}, {SHARDS} shards"

    ours = seconds(lambda: train(mlp, optimizer, runs, "cuda"), repeats=REPEATS)
    weights = [trained.weights_P for trained in train(mlp, optimizer, runs, "cuda")]
    [alone] = train(mlp, optimizer, runs[-1:], "cuda")
    assert torch.equal(alone.weights_P, weights[-1]), "a shard's bits depend on its neighbours"

    peers, accuracy = [], test.accuracy(weights, mlp)
    for name, kind in PEERS.items():
        peer = kind(mlp, optimizer, runs)
        theirs = seconds(peer.train, peer.reset, REPEATS)
        check_accuracy(accuracy, their_accuracy := test.accuracy(peer.weights(), mlp))
        peers.append((theirs, f"{name}, {their_accuracy:.2%} right"))
        print(f"{case}: {1000 * theirs:.1f} ms by {peers[-1][1]}", file=sys.stderr)
    theirs, faster = min(peers)
    least = least_seconds(mlp, optimizer, len(runs[0].rates_T))
    case += f", {accuracy:.2%} right"
    return Figure("grouped", case, ours, faster, theirs, least, card(), target=1.5)


def figures(data: Path) -> Iterator[Figure]:
    with ProcessPoolExecutor(len(CASES), multiprocessing.get_context("spawn")) as pool:
        for compiled in [pool.submit(compile_peer, data, *case) for case in CASES]:
            compiled.result()
    for case in CASES:
        yield compare(data, *case)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path, help="the folder of public datasets")
    given = arguments.parse_args()
    report(figures(given.data), given.json)
