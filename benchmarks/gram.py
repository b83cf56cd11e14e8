"""The int8 sums of `ridge` against a float64 matmul, on a GPU.

Usage: python -m benchmarks.gram [--json FILE]
"""

from collections.abc import Iterator
from pathlib import Path

import torch

from apple.models.ridge.sums import ROWS_AT_ONCE
from apple_kernels.gram import fused, gram
from apple_kernels.scratch import Scratch
from benchmarks.kernel_figures import Figure, card, gpu_seconds, least_gpu_seconds, parser, report

SHAPES = [(ROWS_AT_ONCE, 2_059), (ROWS_AT_ONCE, 4_099), (60_000, 2_059)]
"""A batch of images and one of text, with the default features and their classes; all of MNIST."""
BATCHES, CLASSES = 60, 10


def on_the_device(rows: int, width: int) -> Figure:
    values_ND = torch.randint(-128, 128, (rows, width), dtype=torch.int8, device="cuda")
    doubles_ND, pairs = values_ND.double(), width * (width + 1) // 2
    return Figure(
        "gram",
        f"{rows:,} x {width:,}",
        gpu_seconds(lambda: fused.gram(values_ND, Scratch("cuda"))),
        "float64 matmul",
        gpu_seconds(lambda: doubles_ND.T @ doubles_ND, calls=2),
        least_gpu_seconds(2 * rows * pairs, torch.int8, rows * width + 4 * pairs),
        card(),
        target=5,
    )


def host_to_host(width: int) -> Figure:
    """As `ridge` does it: the features' sums stay on the device, and the classes' are fetched."""
    batches = torch.randint(-128, 128, (BATCHES, ROWS_AT_ONCE, width), dtype=torch.int8)
    features = width - CLASSES
    lower_DD = torch.ones(features, features, dtype=torch.bool, device="cuda").tril()

    def ours() -> torch.Tensor:
        total_P = torch.zeros(features * (features + 1) // 2, dtype=torch.int64, device="cuda")
        for batch_ND in batches:
            gram(batch_ND, "cuda", total_P)
        return total_P.cpu()

    def peer() -> torch.Tensor:
        total_DD = torch.zeros(features, features, dtype=torch.float64, device="cuda")
        for batch_ND in batches:
            doubles_ND = batch_ND.cuda(non_blocking=True).double()
            total_DD.addmm_(doubles_ND[:, :features].T, doubles_ND[:, :features])
            (doubles_ND[:, features:].T @ doubles_ND).cpu()
        return total_DD[lower_DD].long().cpu()

    assert torch.equal(ours(), peer())
    seconds, peer_seconds = (gpu_seconds(work, graphed=False, calls=1) for work in (ours, peer))
    case = f"{BATCHES} batches of {ROWS_AT_ONCE:,} x {width:,}, host to host"
    return Figure("gram", case, seconds, "float64 matmul", peer_seconds, None, card())


def figures(data: Path = Path()) -> Iterator[Figure]:
    yield from (on_the_device(*shape) for shape in SHAPES)
    yield from (host_to_host(width) for rows, width in SHAPES if rows == ROWS_AT_ONCE)


if __name__ == "__main__":
    report(figures(), parser(__doc__).parse_args().json)
