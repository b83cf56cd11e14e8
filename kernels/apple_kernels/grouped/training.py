"""Train all runs of any MLP in one launch of `train.cu`."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import c_float, c_int

import torch
from torch import Tensor

from apple_kernels import gemm
from apple_kernels.grouped import plan as plans
from apple_kernels.grouped.plan import MOST_LAYERS, PIECE, SIDE, Plan
from apple_kernels.mlp.arena import Arena
from apple_kernels.mlp.checks import OUT_OF_RANGE
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained
from apple_kernels.scratch import Scratch

ROOM_BYTES = 8 << 30
"""For the runs of one launch. More go in turns, which changes no bit."""

_SHARED_BYTES = plans.STAGES * 2 * SIDE * gemm.LINE_BYTES + 256
"""At least `Shared` of train.cu."""
_QUEUE_BYTES = 3 * 128
_PACKING_BLOCKS = 2048


class _Layer(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in plans.Layer._fields[:-1]),
        ("first_weight", ctypes.c_longlong),
    )


class _Call(ctypes.Structure):
    """`Call` of run.cuh."""

    _fields_ = (
        ("runs", ctypes.c_void_p),
        *((name, c_int) for name in ("run_count", "layer_count", "units", "row_pieces")),
        *((name, c_int) for name in ("batch_size", "classifies", "strip", "step_tasks")),
        *((name, c_int) for name in ("most_blocks", "shares")),
        *((name, c_float) for name in ("weight_decay", "mean_pull", "square_pull")),
        *((name, c_float) for name in ("log_mean_kept", "log_square_kept", "epsilon", "proximal")),
        ("layers", _Layer * MOST_LAYERS),
        ("jobs", c_int * 4 * (4 * MOST_LAYERS)),
    )


def can_train(mlp: Mlp) -> bool:
    return len(mlp.shapes) <= MOST_LAYERS and gemm.runs_here()


def fingerprint(mlp: Mlp, optimizer: Optimizer) -> str:
    """The plan is not in it: how tiles are dealt out as tasks changes no bit."""
    return _program(optimizer).fingerprint


def train(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    plan, planes = _plan(mlp, optimizer, runs), plans.planes(*_traits(optimizer))
    inputs = max(run.inputs_ND.numel() for run in runs)
    run_bytes = plan.tiles * SIDE**2 * (4 + 2 * planes) + 8 * plan.bands * SIDE * plan.units
    at_once = max(ROOM_BYTES // (run_bytes + 6 * inputs), 1)
    turns = (runs[start : start + at_once] for start in range(0, len(runs), at_once))
    return [trained for turn in turns for trained in _train_together(mlp, optimizer, turn)]


def _train_together(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    with Scratch("cuda") as scratch, torch.no_grad():
        weights, reports_RB = queue(mlp, optimizer, runs, scratch).fetch()
    reports = reports_RB.tolist()
    if any(out_of_range for out_of_range, *_ in reports):
        raise ValueError(OUT_OF_RANGE)
    return [
        Trained(weights_P, sum(losses) / len(run.order_M))
        for run, weights_P, (_, *losses) in zip(runs, weights, reports, strict=True)
    ]


def queue(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run], scratch: Scratch) -> Arena:
    """The trained weights and the reports, on the device. It does not wait for them."""
    plan = _plan(mlp, optimizer, runs)
    arena = Arena.of(len(runs), mlp.size, 1 + plan.bands * SIDE, scratch)
    for weights_P, run in zip(arena.weights_RP, runs, strict=True):
        weights_P.copy_(run.weights_P, non_blocking=True)
    reports_RB = arena.reports_RB.zero_()
    rooms = (arena.weights_RP, *_rooms(plan, optimizer, len(runs), scratch), reports_RB)
    table = _table(plan, runs, rooms, scratch)

    call, program = _call(plan, optimizer, table), _program(optimizer)
    processors = torch.cuda.get_device_properties(scratch.device).multi_processor_count
    blocks = min(len(runs) * call.most_blocks, processors * plans.BLOCKS_EACH)
    packers = len(runs) * call.shares * gemm.PLAIN_THREADS
    program.launch("pack", packers, call)
    program.kernel("train", gemm.PLAIN_THREADS, _SHARED_BYTES).launch(blocks, call)
    program.launch("unpack", packers, call)
    return arena


def _plan(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> Plan:
    largest_batch = min(optimizer.batch_size, max(len(run.order_M) for run in runs))
    return Plan(mlp, math.ceil(largest_batch / SIDE))


def _rooms(plan: Plan, optimizer: Optimizer, runs: int, scratch: Scratch) -> list[Tensor]:
    """From `tiles` to `queue` in `Run` of run.cuh, with a row for each run."""
    rows, planes = plan.bands * SIDE, plans.planes(*_traits(optimizer))
    return [
        scratch.empty(runs, plan.tiles, planes, SIDE, SIDE, dtype=torch.int16),
        scratch.zeros(runs, 4, plan.units),
        *scratch.empty(2, runs, rows, plan.units, dtype=torch.bfloat16).zero_(),
        scratch.empty(runs, rows, plan.layers[-1].across * SIDE),
        scratch.empty(runs, _QUEUE_BYTES, dtype=torch.uint8).zero_(),
    ]


def _table(plan: Plan, runs: Sequence[Run], rooms: Sequence[Tensor], scratch: Scratch) -> Tensor:
    """A `Run` of run.cuh in each row, with the longest first."""
    counts = [len(run.targets_N) for run in runs]
    staged = scratch.empty(sum(counts), plan.row_pieces * PIECE, dtype=torch.bfloat16)
    starts = [(room.data_ptr(), room.stride(0) * room.element_size()) for room in rooms]
    entries = []
    for index, (run, own) in enumerate(zip(runs, torch.split(staged, counts), strict=True)):
        given = map(scratch.reach, (run.inputs_ND, run.targets_N, run.order_M, run.rates_T))
        addresses = [tensor.data_ptr() for tensor in (*given, own)]
        addresses += [start + index * stride for start, stride in starts]
        has_pixels = run.inputs_ND.dtype == torch.uint8
        entries.append([*addresses, counts[index], has_pixels, len(run.order_M)])
    entries.sort(key=lambda entry: entry[-1], reverse=True)
    return scratch.copy(torch.tensor(entries, dtype=torch.int64))


def _call(plan: Plan, optimizer: Optimizer, table: Tensor) -> _Call:
    jobs = tuple(plan.jobs())
    logs = [math.log(beta) if beta else -math.inf for beta in optimizer.betas]
    return _Call(
        runs=table.data_ptr(),
        run_count=len(table),
        layer_count=len(plan.layers),
        units=plan.units,
        row_pieces=plan.row_pieces,
        batch_size=min(optimizer.batch_size, plan.bands * SIDE),
        classifies=plan.mlp.loss == "cross_entropy",
        strip=plan.strip,
        step_tasks=jobs[-1][2],
        most_blocks=plan.widest_phase + 1,
        shares=math.ceil(_PACKING_BLOCKS / len(table)),
        weight_decay=optimizer.weight_decay,
        mean_pull=1 - optimizer.betas[0],
        square_pull=1 - optimizer.betas[1],
        log_mean_kept=logs[0],
        log_square_kept=logs[1],
        epsilon=optimizer.epsilon,
        proximal=optimizer.proximal,
        layers=tuple(plan.layers),
        jobs=jobs,
    )


def _traits(optimizer: Optimizer) -> tuple[bool, bool]:
    return optimizer.kind == "adam", optimizer.proximal != 0


def _program(optimizer: Optimizer) -> gemm.Program:
    return plans.program(*_traits(optimizer))
