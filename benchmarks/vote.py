"""All shards' predictions and their vote, against `bmm` with graphs and `torch.compile`.

Usage: python -m benchmarks.vote [--json FILE]

The peer of equal accuracy computes in float32. One with TF32 is shown too. A figure names the
largest error of a probability, and the faster of the two ways.
"""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from apple_kernels import host
from apple_kernels.grouped import Jury, vote, voting
from apple_kernels.mlp import Mlp, forward
from apple_kernels.scratch import Scratch
from benchmarks.grouped import SHARDS, widths
from benchmarks.kernel_figures import Figure, card, gpu_seconds, least_gpu_seconds, parser, report
from benchmarks.mlp_gpu import seconds
from benchmarks.mnist_shards import MLP

ROWS = 8192
"""As many as an ensemble answers at once."""
CASES = [
    (replace(MLP, hidden=(256,)), torch.uint8),
    (replace(MLP, hidden=(1024, 1024)), torch.uint8),
    (replace(MLP, inputs=768, hidden=()), torch.float32),
]
PRECISIONS = {"float32": "ieee", "TF32": "tf32"}


def drawn(mlp: Mlp, dtype: torch.dtype, device: str) -> tuple[Jury, Tensor, Tensor]:
    torch.manual_seed(0)
    weights_SP = torch.randn(SHARDS, mlp.size)
    for matrix, _ in (layer for weights_P in weights_SP for layer in mlp.layers(weights_P)):
        matrix *= 2 / len(matrix) ** 0.5
    pixels_ND = torch.randint(256, (ROWS, mlp.inputs), dtype=torch.uint8)
    inputs_ND = pixels_ND if dtype == torch.uint8 else torch.randn(ROWS, mlp.inputs)
    shares_S = torch.full((SHARDS,), 1 / SHARDS, dtype=torch.float64, device=device)
    none_SK, none_NK = shares_S.new_empty(SHARDS, 0), shares_S.new_empty(ROWS, 0)
    jury = Jury(mlp, weights_SP.to(device), shares_S, none_SK, none_SK, farthest=0)
    return jury, inputs_ND.to(device), none_NK


def stock(jury: Jury, inputs_ND: Tensor) -> Callable[[], Tensor]:
    """The first layers are one product, since they share their inputs. Stacking is not timed."""
    first, *later = (
        [torch.stack(parts) for parts in zip(*layers, strict=True)]
        for layers in zip(*map(jury.mlp.layers, jury.weights_SP), strict=True)
    )
    first_DU, bias_U = first[0].transpose(0, 1).flatten(1), first[1].flatten()
    shares_S11 = jury.shares_S.float()[:, None, None]

    def answers() -> Tensor:
        values = inputs_ND / 255 if inputs_ND.dtype == torch.uint8 else inputs_ND
        product = torch._addmm_activation if later else torch.addmm
        values = product(bias_U, values, first_DU).view(ROWS, SHARDS, -1).transpose(0, 1)
        for depth, (matrices, biases) in enumerate(later, 1):
            values = torch.baddbmm(biases[:, None], values, matrices)
            values = values.relu_() if depth < len(later) else values
        return (values.softmax(2) * shares_S11).sum(0)

    return answers


def peers(mlp: Mlp, dtype: torch.dtype, precision: str) -> dict[str, Callable[[], Tensor]]:
    torch.backends.cuda.matmul.fp32_precision = precision
    torch.compiler.reset()
    eager = stock(*drawn(mlp, dtype, "cuda")[:2])
    return {"`bmm` with graphs": eager, "`torch.compile` with graphs": torch.compile(eager)}


def compile_peers(mlp: Mlp, dtype: torch.dtype, precision: str) -> None:
    """Into the compiler's cache on disk."""
    for peer in peers(mlp, dtype, precision).values():
        peer()


def on_the_device(mlp: Mlp, dtype: torch.dtype) -> Iterator[Figure]:
    jury, *rows = drawn(mlp, dtype, "cuda")
    expected_NC = jury.reference(*rows)

    def timed(name: str, work: Callable[[], Tensor]) -> tuple[float, str]:
        error = (work() - expected_NC).abs().max().item()
        return gpu_seconds(work, calls=1), f"{name}, error {error:.0e}"

    case = f"{widths(mlp)}, {SHARDS} shards, {ROWS:,} rows"
    ours, case = timed(case, lambda: voting.queue(jury, *rows, Scratch("cuda")))
    operations = 2 * ROWS * SHARDS * mlp.size
    least = least_gpu_seconds(operations, torch.bfloat16, rows[0].nbytes + jury.weights_SP.nbytes)
    for kind, precision in PRECISIONS.items():
        ways = peers(mlp, dtype, precision).items()
        theirs, peer = min(timed(f"{name}, {kind}", work) for name, work in ways)
        target = 1.5 if kind == "float32" else None
        yield Figure("vote", case, ours, peer, theirs, least, card(), target)


def host_to_host(mlp: Mlp, dtype: torch.dtype) -> Figure:
    jury, inputs_ND, numbers_NK = drawn(mlp, dtype, "cpu")

    def on_the_cpu() -> None:
        with host.one_thread():
            sum(forward(mlp, weights_P, inputs_ND).softmax(1) for weights_P in jury.weights_SP)

    ours, theirs = (
        seconds(partial(vote, jury, inputs_ND, numbers_NK)),
        seconds(on_the_cpu, repeats=1),
    )
    case = f"{widths(mlp)}, {SHARDS} shards, {ROWS:,} rows, host to host"
    return Figure("vote", case, ours, "a worker's one CPU thread", theirs, None, card())


def figures(data: Path = Path()) -> Iterator[Figure]:
    each = [(*case, precision) for case in CASES for precision in PRECISIONS.values()]
    with ProcessPoolExecutor(len(each), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(compile_peers, *zip(*each, strict=True)))
    for case in CASES:
        yield from on_the_device(*case)
    yield host_to_host(*CASES[0])


if __name__ == "__main__":
    report(figures(), parser(__doc__).parse_args().json)
