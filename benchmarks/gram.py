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


def compare(rows: int, width: int) -> Iterator[Figure]:
    on_host = torch.randint(-128, 128, (rows, width), dtype=torch.int8)
    values_ND, lower = on_host.cuda(), torch.ones(width, width, dtype=torch.bool).tril()
    doubles_ND, lower_on_gpu = values_ND.double(), lower.cuda()

    def peer_from_host() -> torch.Tensor:
        doubles = on_host.cuda().double()
        return (doubles.T @ doubles)[lower_on_gpu].int().cpu()

    assert torch.equal(gram(on_host, "cuda"), peer_from_host())
    pairs, case = width * (width + 1) // 2, f"{rows:,} x {width:,}"
    yield Figure(
        "gram",
        case,
        gpu_seconds(lambda: fused.gram(values_ND, Scratch("cuda"))),
        "float64 matmul",
        gpu_seconds(lambda: doubles_ND.T @ doubles_ND, calls=2),
        least_gpu_seconds(2 * rows * pairs, torch.int8, rows * width + 4 * pairs),
        card(),
        target=5,
    )
    yield Figure(
        "gram",
        f"{case}, host to host",
        gpu_seconds(lambda: gram(on_host, "cuda"), graphed=False, calls=2),
        "float64 matmul",
        gpu_seconds(peer_from_host, graphed=False, calls=2),
        None,
        card(),
    )


def figures(data: Path = Path()) -> Iterator[Figure]:
    for shape in SHAPES:
        yield from compare(*shape)


if __name__ == "__main__":
    report(figures(), parser(__doc__).parse_args().json)
