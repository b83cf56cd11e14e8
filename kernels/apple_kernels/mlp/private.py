"""DP-SGD for all runs in one launch of the kernel in `cuda/private/`, on a Hopper GPU."""

import ctypes
import math
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from apple_kernels import gemm
from apple_kernels.mlp import checks, launch, layout
from apple_kernels.mlp.arena import Arena
from apple_kernels.mlp.layout import Layout
from apple_kernels.mlp.problem import Mlp, Optimizer, Privacy, PrivateRun
from apple_kernels.scratch import Scratch

_WEIGHTS, _STARTS = 0, 2
"""`Vector` of cuda/private/private_run.cuh. Adam's two follow these."""
_MOST_WEIGHTS = 2**30
"""The kernel counts them in 32 bits."""


class _Entry(NamedTuple):
    """The rest of `PrivateRun` of cuda/private/private_run.cuh."""

    squares: int
    keys: int
    members: int
    bounds: int
    drawn: int
    samples: int
    units: int
    first_step: int
    step_count: int
    divisor_bits: int


class _Settings(ctypes.Structure):
    """`Settings` of cuda/private/private_run.cuh."""

    _fields_ = (
        ("threshold", ctypes.c_uint64),
        ("weight_decay", ctypes.c_float),
        ("mean_pull", ctypes.c_float),
        ("square_pull", ctypes.c_float),
        ("epsilon", ctypes.c_float),
        ("proximal", ctypes.c_float),
        ("clip", ctypes.c_float),
        ("deviation", ctypes.c_float),
    )


def can_train(mlp: Mlp) -> bool:
    fits = layout.covers(mlp, private=True) and mlp.size <= _MOST_WEIGHTS
    return fits and torch.cuda.is_available() and gemm.runs_here()


def fingerprint(mlp: Mlp, optimizer: Optimizer) -> str:
    return launch.fingerprint(Layout.of(mlp, optimizer, private=True))


def train(
    mlp: Mlp, optimizer: Optimizer, privacy: Privacy, runs: Sequence[PrivateRun]
) -> list[Tensor]:
    """Each run's weights, on the CPU, with the same bits as if it were alone."""
    checks.check_problem(mlp, optimizer)
    checks.check_privacy(privacy)
    for run in runs:
        checks.check_private_run(mlp, run)
    if not can_train(mlp):
        raise ValueError(f"The fused kernel cannot train {mlp} privately here. Ask `can_train`.")
    if not runs:
        return []

    plan = Layout.of(mlp, optimizer, private=True)
    with Scratch("cuda") as scratch, torch.no_grad():
        vectors_RKQ = scratch.zeros(len(runs), _STARTS + 1 + 2 * plan.adam, plan.padded_size)
        arena = Arena.of(len(runs), mlp.size, launch.REPORT_SIZE, scratch)
        starts_RP = arena.weights_RP
        torch.stack([scratch.reach(run.weights_P) for run in runs], out=starts_RP)
        vectors_RKQ[:, _WEIGHTS : _STARTS + 1 : _STARTS, : mlp.size] = starts_RP[:, None]
        entries = _entries(plan, runs, vectors_RKQ, arena.reports_RB.zero_(), scratch)
        # Clusters start in order, so the short runs fill the gaps.
        entries.sort(key=lambda entry: entry[1].units * entry[1].step_count, reverse=True)
        table = [(*plain, *own) for plain, own in entries]
        launch.start(plan, table, _settings(optimizer, privacy), scratch)
        arena.weights_RP.copy_(vectors_RKQ[:, _WEIGHTS, : mlp.size])
        weights, reports_R2 = arena.fetch()

    if reports_R2.any():
        raise ValueError(checks.OUT_OF_RANGE)
    return weights


def _settings(optimizer: Optimizer, privacy: Privacy) -> _Settings:
    return _Settings(
        math.ceil(privacy.sample_rate * 2**53),
        optimizer.weight_decay,
        *(1 - beta for beta in optimizer.betas),
        optimizer.epsilon,
        optimizer.proximal,
        privacy.clip,
        privacy.clip * privacy.noise,
    )


def _entries(
    plan: Layout, runs: Sequence[PrivateRun], vectors: Tensor, reports: Tensor, scratch: Scratch
) -> list[tuple[launch.Entry, _Entry]]:
    counts = [(run.targets_N.shape[0], run.bounds_V.shape[0] - 1) for run in runs]
    working = launch.working_rooms(plan, [rows for rows, _ in counts], scratch)
    sizes = [size for N, U in counts for size in (4 * N, -(-U // 8), 4 * plan.blocks * U)]
    rooms = iter(launch.rooms(scratch, sizes, zeroed=True))
    sent = iter(_send([part for run in runs for part in _small_parts(run)], scratch))
    places = zip(launch.row_addresses(vectors), launch.row_addresses(reports), strict=True)

    entries = []
    for run, (rows, units), room, place in zip(runs, counts, working, places, strict=True):
        plain = launch.Entry(
            weights=place[0],
            inputs=scratch.reach(run.inputs_ND).data_ptr(),
            targets=scratch.reach(run.targets_N).data_ptr(),
            order=0,
            rates=next(sent),
            staged=room[0],
            state=room[1],
            report=place[1],
            rows=rows,
            length=0,
            has_pixels=int(run.inputs_ND.dtype == torch.uint8),
        )
        own = _Entry(
            squares=next(rooms),
            keys=next(sent),
            members=next(sent),
            bounds=next(sent),
            drawn=next(rooms),
            samples=next(rooms),
            units=units,
            first_step=run.first_step,
            step_count=run.rates_T.shape[0],
            divisor_bits=struct.unpack("q", struct.pack("d", run.divisor))[0],
        )
        entries.append((plain, own))
    return entries


def _small_parts(run: PrivateRun) -> list[bytes]:
    rates, members, bounds = (
        tensor.numpy(force=True).tobytes() for tensor in (run.rates_T, run.members_N, run.bounds_V)
    )
    return [rates, b"".join(run.keys), members, bounds]


def _send(parts: Sequence[bytes], scratch: Scratch) -> list[int]:
    """Their addresses, after one transfer. Unlike a launch's arguments, it can be wiped."""
    address = scratch.copy(torch.frombuffer(bytearray().join(parts), dtype=torch.uint8)).data_ptr()
    return [address + start for start in accumulate(map(len, parts), initial=0)]
