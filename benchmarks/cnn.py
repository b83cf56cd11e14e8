"""The kernels of `cnn` against deterministic cuDNN, on MNIST and a GPU.

Usage: python -m benchmarks.cnn DATA [--json FILE]
"""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from apple.data.schema import Schema
from apple.graph.plan import Shard, Slice, plan
from apple.models.architecture import Lesson
from apple.models.checkpoint import Checkpoint
from apple.models.cnn.model import Cnn
from apple.models.defaults import write_out
from apple.models.features import Examples
from apple.recipe import RecipeChoices
from apple_kernels.cnn import ConvNet
from benchmarks.cnn_peers import Peer
from benchmarks.kernel_figures import Figure, card, least_gpu_seconds, parser, report
from benchmarks.mnist_shards import Digits

SHARDS, REPEATS = 20, 5
SCHEMA = Schema(kind="image", task="classify", classes=tuple("0123456789"), image_shape=(28, 28, 1))


def examples_of(pixels_ND: torch.Tensor) -> Examples:
    return Examples(pixels_ND.numpy(), np.empty((len(pixels_ND), 0)))


def lessons_of(net: Cnn, digits: Digits) -> list[Lesson[Examples]]:
    """One stage for each of the equal shards."""
    size = len(digits.labels_N) // SHARDS
    slices = [Slice(Shard("public", shard), 0, b"", size) for shard in range(SHARDS)]
    parts = zip(digits.pixels_ND.split(size), digits.labels_N.split(size), strict=True)
    return [
        Lesson(stage, None, examples_of(pixels_ND), labels_N.numpy())
        for (stage,), (pixels_ND, labels_N) in zip(
            plan(net.recipe, SCHEMA, slices), parts, strict=True
        )
    ]


def fused(net: Cnn, lessons: Sequence[Lesson[Examples]]) -> tuple[list[dict], float]:
    """All of `train`: schedules, first weights, and the copies to and from the card."""
    times = []
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        learned = net.train(lessons, "cuda")
        times.append(time.perf_counter() - started)
    return [one.checkpoint.tensors for one in learned], statistics.median(times[1:])


def operations(net: ConvNet) -> int:
    """For an image: each product forward, to its weights and, but for the first, to its inputs."""
    *kernels, head = (math.prod(shape) for shape in net.shapes if len(shape) > 1)
    products = [size * math.prod(net.sides(level)) for level, size in enumerate(kernels)]
    return 2 * (3 * (sum(products) + head) - products[0])


def figures(data: Path) -> Iterator[Figure]:
    train, test = (Digits.read(data / "mnist", part) for part in ("train", "t10k"))
    net = Cnn(write_out(RecipeChoices(arch="cnn", shards=SHARDS, slices=1), SCHEMA, 1), SCHEMA)
    assert net.backend("cuda").name == "fused"
    lessons, questions = lessons_of(net, train), examples_of(test.pixels_ND)
    runs = [net._run(lesson, net.material(lesson)) for lesson in lessons]
    each = runs[0].rows_TB.numel() * operations(net._fused.net)

    def accuracy(shards: Sequence[dict]) -> str:
        votes_NC = sum(net.predict(Checkpoint(tensors), questions, "cuda") for tensors in shards)
        return f"{(votes_NC.argmax(1) == test.labels_N.numpy()).mean():.2%}"

    in_turn, first = Peer(net, 1), None
    for case, count, peers in (
        (f"{SHARDS} shards", SHARDS, {"shard after shard": in_turn, "grouped": Peer(net, SHARDS)}),
        ("one of them", 1, {"alone": in_turn}),
    ):
        shards, seconds = fused(net, lessons[:count])
        first = first or Checkpoint(shards[0]).digest()
        assert Checkpoint(shards[0]).digest() == first, (
            "A shard's bits changed with its neighbours."
        )
        for name, peer in peers.items():
            theirs, their_seconds = peer.train(runs[:count])
            yield Figure(
                "cnn",
                f"MNIST, {case}: {accuracy(shards)}",
                seconds,
                f"cuDNN with graphs, {name}: {accuracy(theirs)}",
                their_seconds,
                least_gpu_seconds(count * each, torch.bfloat16, 0),
                card(),
                target=3 if name == "shard after shard" else None,
            )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path, help="the folder that holds mnist/")
    asked = arguments.parse_args()
    report(figures(asked.data), asked.json)
