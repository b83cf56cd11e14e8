"""Train all runs in one launch of the kernel in `cuda/`."""

import ctypes
from collections.abc import Sequence

import torch

from apple_kernels import gemm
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
    return layout.covers(mlp) and gemm.runs_here()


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
        entries = _entries(plan, runs, arena, scratch)
        steps = [run.rates_T.shape[0] for run in runs]
        cut = legs.launches(steps, launch.places(plan)) if plan.resumes else [legs.whole(steps)]
        for together in cut:
            table = [_row(plan, entries[leg.run], leg) for leg in together]
            launch.start(plan, table, settings, scratch)
        weights, reports_R2 = arena.fetch()

    losses, out_of_range = reports_R2.T.tolist()
    if any(out_of_range):
        raise ValueError(OUT_OF_RANGE)
    return [
        Trained(weights_P, loss / entry.length)
        for entry, weights_P, loss in zip(entries, weights, losses, strict=True)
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


def _row(plan: Layout, entry: launch.Entry, leg: legs.Leg) -> tuple[int, ...]:
    if not plan.resumes:
        return entry
    done = leg.taken * plan.batch_size
    own = entry._replace(
        order=entry.order + done * torch.int32.itemsize,
        rates=entry.rates + leg.taken * torch.float32.itemsize,
        length=min(leg.steps * plan.batch_size, entry.length - done),
    )
    return (*own, leg.taken)
