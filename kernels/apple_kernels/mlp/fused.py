"""Train all runs in one launch of the kernel in `cuda/`."""

import ctypes
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from apple_kernels.mlp import launch, layout, legs
from apple_kernels.mlp.arena import Arena
from apple_kernels.mlp.checks import OUT_OF_RANGE
from apple_kernels.mlp.layout import Layout
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained
from apple_kernels.scratch import Scratch
from apple_kernels.settings import PACKED, PUSHED, units_note


class _Settings(ctypes.Structure):
    """`Settings` of cuda/optimizer.cuh."""

    _fields_ = (
        ("weight_decay", ctypes.c_float),
        ("mean_pull", ctypes.c_float),
        ("square_pull", ctypes.c_float),
        ("epsilon", ctypes.c_float),
        ("proximal", ctypes.c_float),
    )


def can_train(mlp: Mlp) -> bool:
    return layout.covers(mlp) and launch.has_hopper()


def fingerprint(mlp: Mlp, optimizer: Optimizer) -> str:
    parts = [launch.fingerprint(plan := Layout.of(mlp, optimizer))]
    if plan.tuned_units:
        parts.append(units_note(layout.shape_name(mlp, optimizer), plan.tuned_units))
    if plan.packs:
        parts.append(PACKED)
    if plan.pushes:
        parts.append(PUSHED)
    return "; ".join(parts)


def train(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    plan = Layout.of(mlp, optimizer)
    mean_pull, square_pull = (1 - beta for beta in optimizer.betas)
    settings = _Settings(
        optimizer.weight_decay, mean_pull, square_pull, optimizer.epsilon, optimizer.proximal
    )

    with Scratch("cuda") as scratch, torch.no_grad():
        arena = Arena.of(len(runs), mlp.size, launch.REPORT_SIZE, scratch)
        torch.stack([scratch.reach(run.weights_P) for run in runs], out=arena.weights_RP)
        steps = [run.rates_T.shape[0] for run in runs]
        cut = legs.launches(steps, launch.places(plan)) if plan.resumes else [legs.whole(steps)]
        table = _table(plan, _entries(plan, runs, arena, scratch), list(chain(*cut)))
        launch.start(plan, table, map(len, cut), settings, scratch)
        weights, reports_R2 = arena.fetch()

    losses, out_of_range = reports_R2.T.tolist()
    if any(out_of_range):
        raise ValueError(OUT_OF_RANGE)
    return [
        Trained(weights_P, loss / run.order_M.shape[0])
        for run, weights_P, loss in zip(runs, weights, losses, strict=True)
    ]


def _entries(
    plan: Layout, runs: Sequence[Run], arena: Arena, scratch: Scratch
) -> list[launch.Entry]:
    rooms = launch.working_rooms(plan, [run.inputs_ND.shape[0] for run in runs], scratch)
    places = zip(*map(launch.row_addresses, (arena.weights_RP, arena.reports_RB)), strict=True)
    return [
        launch.Entry(
            weights=weights,
            inputs=scratch.reach(run.inputs_ND).data_ptr(),
            targets=scratch.reach(run.targets_N).data_ptr(),
            order=scratch.reach(run.order_M).data_ptr(),
            rates=scratch.reach(run.rates_T).data_ptr(),
            staged=staged,
            state=state,
            report=report,
            rows=run.inputs_ND.shape[0],
            length=run.order_M.shape[0],
            has_pixels=int(run.inputs_ND.dtype == torch.uint8),
        )
        for run, (staged, state), (weights, report) in zip(runs, rooms, places, strict=True)
    ]


def _table(
    plan: Layout, entries: Sequence[launch.Entry], all_legs: Sequence[legs.Leg]
) -> launch.Table:
    run_L, taken_L, steps_L = launch.table(all_legs).T
    table: launch.Table = launch.table(entries)[run_L]
    if not plan.resumes:
        return table
    column = dict(zip(launch.Entry._fields, table.T, strict=True))
    done_L = taken_L * plan.batch_size
    column["order"] += done_L * torch.int32.itemsize
    column["rates"] += taken_L * torch.float32.itemsize
    column["length"][:] = np.minimum(steps_L * plan.batch_size, column["length"] - done_L)
    return np.column_stack([table, taken_L])
