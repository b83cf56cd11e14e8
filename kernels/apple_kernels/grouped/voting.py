"""A jury's answers by the kernels of `vote.cu`. A row has the same bits in any batch."""

import ctypes
from ctypes import c_double, c_int, c_void_p
from functools import cache
from math import ceil

import torch
from torch import Tensor

from apple_kernels import gemm
from apple_kernels.grouped.jury import Jury
from apple_kernels.grouped.plan import PIECE
from apple_kernels.scratch import Scratch

ROOM_BYTES = 1 << 29
"""For the values between the layers. More rows than fit go through in turns."""

_COLUMNS = {"narrow": 64, "medium": 128, "wide": 256}


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("flat", "weights", "biases", "inputs", "outputs")),
        *((name, c_int) for name in ("size", "shards", "rows", "input_count", "output_count")),
        *((name, c_int) for name in ("width", "lines", "depth", "common", "own")),
        *((name, c_int) for name in ("has_pixels", "is_last")),
    )


class _Inputs(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("given", "numbers", "centers", "spreads")),
        ("farthest", c_double),
        ("count", c_int),
    )


class _Ballot(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("shares", "softmaxes", "answers")),
        *((name, c_int) for name in ("classifies", "block_rows")),
    )


@cache
def program() -> gemm.Program:
    """One serves every shape."""
    products = {name: gemm.Product("bfloat16", columns) for name, columns in _COLUMNS.items()}
    return gemm.Program(
        "apple_kernels.grouped", {}, products, ("vote.cu", "dense.cuh", "pieces.cuh")
    )


def can_vote() -> bool:
    return torch.cuda.is_available() and gemm.runs_here()


def fingerprint() -> str:
    return program().fingerprint


def vote(jury: Jury, inputs_ND: Tensor, numbers_NK: Tensor) -> Tensor:
    """The answers [N, outputs] in float64, on the CPU. The tensors may be on any device."""
    jury.check(inputs_ND, numbers_NK)
    with Scratch("cuda") as scratch:
        return queue(jury, inputs_ND, numbers_NK, scratch).cpu()


def queue(jury: Jury, inputs_ND: Tensor, numbers_NK: Tensor, scratch: Scratch) -> Tensor:
    """The answers on the device. It does not wait for them."""
    inputs_ND, numbers_NK = scratch.reach(inputs_ND), scratch.reach(numbers_NK)
    shares, *scaling = (
        scratch.reach(one).data_ptr() for one in (jury.shares_S, jury.centers_SK, jury.spreads_SK)
    )
    layers = _layers(jury, inputs_ND.dtype == torch.uint8, scratch)
    first, last = layers[0], layers[-1]

    row_pieces = first.common + first.shards * first.own
    widths = [row_pieces * PIECE, *(layer.lines for layer in layers)]
    at_once = max(min(ROOM_BYTES // (4 * sum(widths)), len(inputs_ND)), 1)
    rooms = [scratch.empty(at_once, width).data_ptr() for width in widths]
    for layer, inputs, outputs in zip(layers, rooms[:-1], rooms[1:], strict=True):
        layer.inputs, layer.outputs = inputs, outputs
    softmaxes = scratch.empty(at_once, last.shards, 2, dtype=torch.float64).data_ptr()
    answers_NC = scratch.empty(len(inputs_ND), jury.mlp.outputs, dtype=torch.float64)
    classifies = jury.mlp.loss == "cross_entropy"
    block_rows = max(gemm.PLAIN_THREADS // last.shards, 1)

    for start in range(0, len(inputs_ND), at_once):
        rows = min(at_once, len(inputs_ND) - start)
        given, numbers, answers = (
            one[start:].data_ptr() for one in (inputs_ND, numbers_NK, answers_NC)
        )
        for layer in layers:
            layer.rows = rows
        staging = _Inputs(given, numbers, *scaling, jury.farthest, numbers_NK.shape[1])
        _launch("stage_inputs", rows * row_pieces, first, staging, early=not start)
        for layer in layers:
            _multiply(layer)
        ballot = _Ballot(shares, softmaxes, answers, classifies, block_rows)
        _launch("vote", ceil(rows / block_rows) * gemm.PLAIN_THREADS, last, ballot)
    return answers_NC


def _layers(jury: Jury, has_pixels: bool, scratch: Scratch) -> list[_Layer]:
    """With their weights staged."""
    weights_SP, layers = scratch.reach(jury.weights_SP), []
    shards, numbers = jury.centers_SK.shape
    for index, (matrix, _) in enumerate(jury.mlp.layers(weights_SP[0])):
        inputs, outputs = matrix.shape
        # Linear shards that share their inputs need not each start on a piece.
        width = ceil(outputs / PIECE) * PIECE if jury.mlp.hidden or numbers else outputs
        depth, lines = ceil(inputs / PIECE), ceil(shards * width / PIECE) * PIECE
        layer = _Layer(
            flat=matrix.data_ptr(),
            weights=scratch.empty(lines, depth * PIECE).data_ptr(),
            biases=scratch.empty(lines).data_ptr(),
            size=jury.mlp.size,
            shards=shards,
            input_count=inputs,
            output_count=outputs,
            width=width,
            lines=lines,
            depth=depth,
            common=0 if index else depth,
            own=depth if index else ceil(numbers / PIECE),
            has_pixels=has_pixels and not index,
            is_last=index == len(jury.mlp.hidden),
        )
        _launch("stage_weights", lines * (depth + 1), layer)
        layers.append(layer)
    return layers


def _multiply(layer: _Layer) -> None:
    """In the tiles with which the busiest block fetches the least. Their width changes no bit."""
    groups = layer.shards if layer.own else 1
    bands, columns = ceil(layer.rows / gemm.ROWS) * groups, layer.lines // groups
    tiles = {name: bands * ceil(columns / width) for name, width in _COLUMNS.items()}
    best = min(tiles, key=lambda name: gemm.waves(tiles[name]) * (gemm.ROWS + _COLUMNS[name]))
    program().multiply(best, tiles[best], layer)


def _launch(name: str, threads: int, *arguments: ctypes.Structure, early: bool = False) -> None:
    blocks = ceil(threads / gemm.PLAIN_THREADS)
    program().kernel(name, gemm.PLAIN_THREADS, 0).launch(blocks, *arguments, early=early)
