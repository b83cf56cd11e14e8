"""What workers run to time the kernels, on made-up rows."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from apple.api.tuning import Kernels, Trial
from apple.data.schema import Schema
from apple.models.dense.model import Dense
from apple.models.dense.sparse import narrowed
from apple.recipe import Device, Recipe
from apple_kernels.mlp import Mlp, Optimizer, Run, backend, compiled, layout, train
from apple_kernels.settings import KernelSettings, using

MARGIN = 0.95
"""A default stands unless another value takes less than this much of its time."""
REPEATS = 5
ADAM = Optimizer("adam", 64, weight_decay=0.05)
TABLE = Mlp(236, (128,), 2, "cross_entropy")
IMAGES = Mlp(784, (256,), 10, "cross_entropy")
LAUNCHES = (1, 20)
"""A layout is judged by a forget's launch and a training's, whatever is launched later."""

Job = tuple[Mlp, Optimizer, Sequence[Run]]


def choose_kernels(models: Sequence[tuple[Recipe, Schema]], device: Device) -> Iterator[Kernels]:
    """`models` are the dense ones that train on the GPU."""
    settings, trials, layouts = KernelSettings(), list[Trial](), {}
    if has_loop := compiled.library() is not None:
        jobs = [(TABLE, ADAM, [_run(TABLE, 0.1, 60)]), (IMAGES, ADAM, [_run(IMAGES, 0.2, 12)])]
        for name, values in (("lanes", compiled.possible_lanes()), ("strip", (128, 64, 256))):
            options = {value: replace(settings, **{name: value}) for value in values}  # type: ignore[arg-type]
            settings = options[_race(name, options, jobs, "cpu", trials)]
        settings = replace(settings, sparse_below=_sparse_below(settings))
    for mlp, optimizer in _fused_problems(models) if device == "cuda" else ():
        shape, (usual, *others) = layout.shape_name(mlp, optimizer), layout.choices(mlp, optimizer)
        options = {units: KernelSettings(block_units={shape: units}) for units in (usual, *others)}
        run = _run(mlp, 0.2, 300, optimizer.batch_size, "cuda")
        jobs = [(mlp, optimizer, [run] * count) for count in LAUNCHES]
        if (units := _race(f"units a block, {shape}", options, jobs, "cuda", trials)) != usual:
            layouts[shape] = units
    chosen = vars(settings) | {"compiled": has_loop, "block_units": layouts}
    yield Kernels.model_validate(chosen | {"trials": trials})


def pace(start: float, seconds: float) -> Iterator[float]:
    """Runs a second, from a moment that all workers share."""
    runs, done = [_run(IMAGES, 0.2, 20)], 0
    train(IMAGES, ADAM, runs, "cpu")
    time.sleep(max(start - time.time(), 0))
    began = time.perf_counter()
    while (taken := time.perf_counter() - began) < seconds:
        train(IMAGES, ADAM, runs, "cpu")
        done += 1
    yield done / taken


def _fused_problems(models: Sequence[tuple[Recipe, Schema]]) -> list[tuple[Mlp, Optimizer]]:
    problems = {(IMAGES, ADAM): None}
    for recipe, schema in models:
        dense = Dense(recipe.local(), schema)
        problems[narrowed(dense.mlp, recipe.sparsity), dense.optimizer] = None
    return [problem for problem in problems if backend(*problem, "cuda").name == "fused"]


def _race(
    setting: str,
    options: dict[int, KernelSettings],
    jobs: Sequence[Job],
    device: Device,
    trials: list[Trial],
) -> int:
    """The first option is the default. Each job counts alike, however long it is."""
    if len(options) == 1:
        return next(iter(options))
    times = [_least_seconds(list(options.values()), job, device) for job in jobs]
    means = (math.prod(own) ** (1 / len(own)) for own in zip(*times, strict=True))
    seconds = dict(zip(options, means, strict=True))
    usual, best = next(iter(options)), min(seconds, key=seconds.__getitem__)
    winner = best if seconds[best] < MARGIN * seconds[usual] else usual
    trials += [
        Trial(setting=setting, value=value, seconds=taken, chosen=value == winner)
        for value, taken in seconds.items()
    ]
    return winner


def _least_seconds(options: Sequence[KernelSettings], job: Job, device: Device) -> list[float]:
    """In turns, so that a disturbance meets all alike. The first turn compiles."""
    least = [math.inf] * len(options)
    for _ in range(1 + REPEATS):
        for index, settings in enumerate(options):
            with using(settings):
                started = time.perf_counter()
                train(*job, device)
                least[index] = min(least[index], time.perf_counter() - started)
    return least


def _sparse_below(settings: KernelSettings) -> float:
    """Where the line of the sparse loop's time meets the dense loop's, which is level."""
    ways = [replace(settings, sparse_below=below) for below in (math.inf, 0)]
    (thin, dense), (full, _) = (
        _least_seconds(ways, (TABLE, ADAM, [_run(TABLE, share, 20)]), "cpu") for share in (0.1, 1)
    )
    meeting = 0.1 + 0.9 * (dense - thin) / (full - thin) if full > dense else 1
    return round(max(meeting, 0.1) / compiled.listing_discount(TABLE), 2)


def _run(mlp: Mlp, share: float, steps: int, batch_size: int = 64, device: Device = "cpu") -> Run:
    """`share` of its inputs are not zero."""
    random, rows = torch.Generator().manual_seed(0), 512
    inputs_ND = (torch.rand(rows, mlp.inputs, generator=random) < share).float()
    targets_N = torch.arange(rows) % mlp.outputs
    tensors = (
        torch.randn(mlp.size, generator=random) / 30,
        inputs_ND,
        targets_N if mlp.loss == "cross_entropy" else targets_N.float(),
        torch.randint(rows, (steps * batch_size,), generator=random, dtype=torch.int32),
        torch.full((steps,), 1e-4),
    )
    return Run(*(tensor.to(device) for tensor in tensors))
