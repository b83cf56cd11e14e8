"""A run on the CPU as one call of the C in `c/`, whose structures are mirrored here."""

import ctypes
import platform
from ctypes import POINTER, Structure, c_char_p, c_double, c_int64, c_void_p
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from apple_kernels import cc, settings
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained
from apple_kernels.scratch import Scratch

SOURCE = Path(__file__).parent / "c" / "train.c"
_AVX2 = ("-mavx2", "-mfma", "-mpopcnt")
_X86_OPTIONS = {16: ("-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", *_AVX2), 8: _AVX2}
_LINE = 16
"""Floats to a line of the cache, and to the widest vector."""
_GRADIENT_ROWS = 96
_SAMPLED_ROWS = 64


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class _Matrix(Structure):
    _fields_ = (("cells", c_void_p), ("stride", c_int64))


class _Lists(Structure):
    _fields_ = (*_fields(c_void_p, "values places counts"), ("stride", c_int64))


class _Layer(Structure):
    _fields_ = (
        *_fields(c_int64, "inputs outputs width"),
        *_fields(_Matrix, "weights means squares starts transposed values sums errors"),
    )


class _Problem(Structure):
    _fields_ = (
        ("layers", POINTER(_Layer)),
        ("depth", c_int64),
        *_fields(c_void_p, "inputs targets order rates"),
        *_fields(c_int64, "length batch_size pixels classifies adam"),
        *_fields(c_double, "weight_decay proximal beta1 beta2 epsilon"),
        ("strip", c_int64),
        ("rows", _Lists),
        *_fields(c_void_p, "marks met"),
        ("gradient", _Matrix),
        ("gradient_rows", c_int64),
    )


@cache
def possible_lanes() -> tuple[int, ...]:
    """The widths of this processor's vectors that have a fused multiply-add, the widest first."""
    if platform.machine() in ("aarch64", "arm64"):
        return (4,)
    return {"AVX512": (16, 8), "AVX2": (8,)}.get(torch.backends.cpu.get_cpu_capability(), ())


def library() -> ctypes.CDLL | None:
    """None with no compiler, on an old processor, or if the settings ask for PyTorch."""
    chosen, possible = settings.current(), possible_lanes()
    if not (chosen.compiled and possible):
        return None
    lanes = chosen.lanes if chosen.lanes in possible else possible[0]
    return cc.library(SOURCE, (f"-DLANES={lanes}", *_X86_OPTIONS.get(lanes, ())))


def fingerprint(code: ctypes.CDLL) -> str:
    code.compiler.restype = c_char_p
    return f"{settings.COMPILED} {cc.digest(SOURCE)} by {code.compiler().decode()}"


def train(code: ctypes.CDLL, mlp: Mlp, optimizer: Optimizer, run: Run) -> Trained:
    """The run must have been checked: the loop trusts every index."""
    weights_P = run.weights_P.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    parts = weights_P.split_with_sizes([(inputs + 1) * outputs for inputs, outputs in mlp.shapes])
    with Scratch("cpu") as scratch, torch.no_grad():
        matrices = [scratch.zeros(inputs + 1, _stride(outputs)) for inputs, outputs in mlp.shapes]
        unpadded = [one[:, :width] for one, (_, width) in zip(matrices, mlp.shapes, strict=True)]
        for matrix, part in zip(unpadded, parts, strict=True):
            matrix.copy_(part.view_as(matrix))
        code.train.restype = c_double
        loss = code.train(ctypes.byref(_problem(mlp, optimizer, run, matrices, scratch)))
        for matrix, part in zip(unpadded, parts, strict=True):
            part.view_as(matrix).copy_(matrix)
    return Trained(weights_P, loss)


def _problem(
    mlp: Mlp, optimizer: Optimizer, run: Run, matrices: list[Tensor], scratch: Scratch
) -> _Problem:
    """The scratch keeps alive all that it points to."""
    given = list(map(scratch.reach, (run.inputs_ND, run.targets_N, run.order_M, run.rates_T)))
    batch = min(optimizer.batch_size, len(run.order_M))
    sparse = _is_sparse(mlp, given[0], given[2][:_SAMPLED_ROWS], scratch)
    layers = (_Layer * len(matrices))()
    values = _matrix(scratch.zeros(batch, _stride(mlp.inputs + 1)))
    for index, (inputs, outputs) in enumerate(mlp.shapes):
        layer, weights = layers[index], matrices[index]
        layer.inputs, layer.outputs, layer.width = inputs, outputs, _padded(outputs)
        layer.weights, layer.values = _matrix(weights), values
        layer.sums = values = _matrix(scratch.zeros(batch, _stride(outputs + 1)))
        layer.errors = _matrix(scratch.zeros(batch, _stride(outputs)))
        if index:
            layer.transposed = _matrix(scratch.zeros(outputs, _stride(inputs)))
        if optimizer.kind == "adam":
            layer.means, layer.squares = map(_matrix, scratch.zeros(2, *weights.shape))
        if optimizer.proximal:
            layer.starts = _matrix(scratch.copy(weights))

    problem = _Problem(
        layers,
        len(layers),
        *(tensor.data_ptr() for tensor in given),
        length=len(run.order_M),
        batch_size=batch,
        pixels=run.inputs_ND.dtype == torch.uint8,
        classifies=mlp.loss == "cross_entropy",
        adam=optimizer.kind == "adam",
        weight_decay=optimizer.weight_decay,
        proximal=optimizer.proximal,
        beta1=optimizer.betas[0],
        beta2=optimizer.betas[1],
        epsilon=optimizer.epsilon,
        gradient=_matrix(scratch.zeros(_GRADIENT_ROWS, max(one.shape[1] for one in matrices))),
        gradient_rows=_GRADIENT_ROWS,
    )
    if sparse:
        problem.strip = _padded(max(settings.current().strip, 1))
        problem.rows = _lists(batch, mlp.inputs + 1, scratch)
        problem.marks = scratch.zeros(2 * -(-batch // 64), layers[0].values.stride).data_ptr()
        problem.met = scratch.zeros(mlp.inputs + 1).data_ptr()
    return problem


def listing_discount(mlp: Mlp) -> float:
    """A narrow layer gains less from a zero: to list an input costs three lines of weights."""
    lines = _padded(mlp.shapes[0][1]) / _LINE
    return lines / (lines + 3)


def _is_sparse(mlp: Mlp, inputs_ND: Tensor, rows_B: Tensor, scratch: Scratch) -> bool:
    """Either way gives the same bits, so a sample may decide."""
    sample_BD = scratch.empty(len(rows_B), mlp.inputs, dtype=inputs_ND.dtype)
    torch.index_select(inputs_ND, 0, rows_B, out=sample_BD)
    worth_it = settings.current().sparse_below * listing_discount(mlp)
    return int(sample_BD.count_nonzero()) < worth_it * sample_BD.numel()


def _lists(count: int, longest: int, scratch: Scratch) -> _Lists:
    stride = _padded(longest) + _LINE
    values, places = scratch.empty(2, count, stride)
    return _Lists(values.data_ptr(), places.data_ptr(), scratch.zeros(count).data_ptr(), stride)


def _matrix(tensor: Tensor) -> _Matrix:
    return _Matrix(tensor.data_ptr(), tensor.shape[1])


def _padded(count: int) -> int:
    return -(-count // _LINE) * _LINE


def _stride(count: int) -> int:
    """Rows that lie a large power of two apart would compete for the same few lines of a cache."""
    return _padded(count) + _LINE * (_padded(count) % 256 == 0)
