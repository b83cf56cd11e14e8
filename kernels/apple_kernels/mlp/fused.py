"""Train all runs in one launch of the kernel in `cuda/`."""

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor

from apple_kernels.mlp import launch, layout, legs
from apple_kernels.mlp.checks import OUT_OF_RANGE
from apple_kernels.mlp.layout import Layout
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained
from apple_kernels.scratch import Scratch
from apple_kernels.settings import units_note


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
    return "; ".join(parts)


def train(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    plan = Layout.of(mlp, optimizer)
    mean_pull, square_pull = (1 - beta for beta in optimizer.betas)
    settings = _Settings(
        optimizer.weight_decay, mean_pull, square_pull, optimizer.epsilon, optimizer.proximal
    )

    with Scratch("cuda") as scratch, torch.no_grad():
        arena_RP = scratch.empty(len(runs), mlp.size)
        torch.stack([scratch.reach(run.weights_P) for run in runs], out=arena_RP)
        steps = [run.rates_T.shape[0] for run in runs]
        cut = legs.launches(steps, launch.places(plan)) if plan.resumes else [legs.whole(steps)]
        reports_R2 = scratch.empty(len(runs), 2, dtype=torch.float64)
        entries = _entries(plan, runs, arena_RP, reports_R2, scratch)
        launches = [[_fields(plan, entries[leg.run], leg) for leg in some] for some in cut]
        launch.start(plan, launches, settings, scratch)
        weights = launch.fetch(arena_RP)
        reports_R2 = reports_R2.to("cpu", non_blocking=True)

    losses, out_of_range = reports_R2.T.tolist()
    if any(out_of_range):
        raise ValueError(OUT_OF_RANGE)
    return [
        Trained(weights_P, loss / len(run.order_M))
        for run, weights_P, loss in zip(runs, weights, losses, strict=True)
    ]


def _entries(
    plan: Layout, runs: Sequence[Run], arena_RP: Tensor, reports_R2: Tensor, scratch: Scratch
) -> list[launch.Entry]:
    rooms = launch.working_rooms(plan, [run.inputs_ND.shape[0] for run in runs], scratch)
    places = zip(launch.row_addresses(arena_RP), launch.row_addresses(reports_R2), strict=True)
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


def _fields(plan: Layout, entry: launch.Entry, leg: legs.Leg) -> launch.Fields:
    if not plan.resumes:
        return entry
    done = leg.taken * plan.batch_size
    rest = entry._replace(
        order=entry.order + done * torch.int32.itemsize,
        rates=entry.rates + leg.taken * torch.float32.itemsize,
        length=min(leg.steps * plan.batch_size, entry.length - done),
    )
    return (*rest, leg.taken)
