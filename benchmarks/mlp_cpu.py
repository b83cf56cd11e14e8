"""The CPU trainer against the eager autograd loop, on the same cores.

Usage: python -m benchmarks.mlp_cpu DATA [--cores 2] [--json FILE]

The runs are those of the product: its recipe, encoding, start, order and rates, stage by stage.
"""

import multiprocessing
import os
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from apple.data.options import ReadOptions, SchemaHints
from apple.data.reading import File, propose_schema, read_records
from apple.graph.placement import shards_of, slices_of
from apple.graph.plan import Shard, Stage
from apple.models.architecture import Lesson
from apple.models.checkpoint import Checkpoint
from apple.models.defaults import write_out
from apple.models.dense.model import Dense
from apple.models.features import targets
from apple.recipe import RecipeChoices
from apple_kernels import host
from apple_kernels.mlp import Run, train
from benchmarks import public_data as public
from benchmarks.kernel_figures import Figure, check_accuracy, parser, report

REPEATS = 2
SMALL_SGD = {"shards": 20, "hidden": (128,), "optimizer": "sgd"}

CASES = {
    "Adult, the default `mlp`": (public.adult, {}, 4, 10),
    "MNIST, the default `mlp`, 2 of 20 shards": (public.mnist, {"shards": 20}, 2, 3),
    "MNIST, 784-128-10 by SGD, 2 of 20 shards": (public.mnist, SMALL_SGD, 2, 3),
}
"""The data, the choices, how many of the shards are trained, and the target."""


@dataclass(frozen=True)
class Job:
    model: Dense
    chains: list[list[Run]]
    fitted: list[dict[str, NDArray[Any]]]
    test: pa.Table

    def accuracy(self, weights: list[NDArray[np.float32]]) -> float:
        model, examples = self.model, self.model.encode(self.test)
        votes_NC = sum(
            model.predict(Checkpoint(fitted | model._layers(torch.from_numpy(one))), examples)
            for fitted, one in zip(self.fitted, weights, strict=True)
        )
        return float((votes_NC.argmax(1) == targets(self.test, model.schema)).mean())

    def operations(self) -> float:
        """Of the products, with no work for an input that is zero."""
        (_, units), *later = self.model.mlp.shapes
        total = 0
        for run in (run for chain in self.chains for run in chain):
            total += 4 * units * int(run.inputs_ND.count_nonzero(1)[run.order_M].sum())
            total += 6 * len(run.order_M) * sum(inputs * outputs for inputs, outputs in later)
        return total


@cache
def _read(source: Callable[[Path, Path], public.Split], data: Path) -> tuple[Any, ...]:
    split = source(data, data)
    options, files = ReadOptions(columns=split.adding.get("columns")), map(File.at, split.train)
    hints = SchemaHints(target=split.adding.get("target"))
    schema = propose_schema(files := list(files), hints, options)
    rows = read_records(files, schema, options, purpose="add")
    tests = list(map(File.at, split.test)), schema, ReadOptions(**split.scoring)
    return schema, *map(pa.concat_tables, (rows, read_records(*tests, purpose="evaluate")))


def job_of(case: str, data: Path) -> Job:
    source, choices, shards, _ = CASES[case]
    schema, rows, test = _read(source, data)
    recipe = write_out(RecipeChoices(arch="mlp", **choices), schema, 1)
    job, shard_N = Job(Dense(recipe, schema), [], [], test), shards_of(rows, recipe, schema)
    for index in range(shards):
        own = rows.filter(shard_N == index)
        slice_N = slices_of(own, recipe, schema)
        own, chain = own.take(slice_N.argsort(kind="stable")), []
        for position in range(recipe.slices):
            stage = Stage(b"", Shard("", index), position, None, int((slice_N <= position).sum()))
            lesson = Lesson(stage, None, job.model.encode(own), targets(own, schema))
            run, fitted = job.model._prepare(lesson)
            chain.append(run)
        job.chains.append(chain)
        job.fitted.append(fitted)
    return job


def ours(model: Dense, run: Run) -> Tensor:
    return train(model.mlp, model.optimizer, [run], "cpu")[0].weights_P


def eager(model: Dense, run: Run) -> Tensor:
    """The usual loop at its best: bare tensors, no data loader, and a fused optimizer."""
    optimizer, layers = model.optimizer, model.mlp.layers(run.weights_P)
    parameters = [part.clone().requires_grad_() for layer in layers for part in layer]
    first, first_bias, second, second_bias = parameters
    groups = [{"params": parameters}]
    if optimizer.weight_decay:
        decaying = {"params": [first, second], "weight_decay": optimizer.weight_decay}
        groups = [decaying, {"params": [first_bias, second_bias]}]
    kind = torch.optim.AdamW if optimizer.kind == "adam" else torch.optim.SGD
    descent = kind(groups, weight_decay=0, fused=True)
    inputs_ND = run.inputs_ND / 255 if run.inputs_ND.dtype == torch.uint8 else run.inputs_ND
    batches = torch.split(run.order_M.long(), optimizer.batch_size)
    for rows_B, rate in zip(batches, run.rates_T.tolist(), strict=True):
        for group in descent.param_groups:
            group["lr"] = rate
        descent.zero_grad()
        hidden = torch.addmm(first_bias, inputs_ND.index_select(0, rows_B), first).relu_()
        outputs = torch.addmm(second_bias, hidden, second)
        functional.cross_entropy(outputs, run.targets_N[rows_B]).backward()
        descent.step()
    return torch.cat([part.detach().flatten() for part in parameters])


Trainer = Callable[[Dense, Run], Tensor]
# A worker's own copy, so that nobody is timed moving data.
_jobs: dict[str, Job] = {}


def _start(jobs: dict[str, Job], ready: Any) -> None:
    _jobs.update(jobs)
    torch.set_flush_denormal(True)
    for job in jobs.values():
        run = job.chains[0][0]
        for trainer in (ours, eager):
            trainer(job.model, replace(run, order_M=run.order_M[:1], rates_T=run.rates_T[:1]))
    ready.wait()


def _train(case: str, trainer: Trainer, threads: int, shard: int) -> NDArray[np.float32]:
    torch.set_num_threads(threads)
    job = _jobs[case]
    weights_P = job.chains[shard][0].weights_P
    for run in job.chains[shard]:
        weights_P = trainer(job.model, replace(run, weights_P=weights_P))
    return weights_P.numpy()


def _train_all(task: Callable[[int], NDArray[np.float32]], shards: range) -> list[Any]:
    return list(map(task, shards))


def timed(
    workers: Executor, case: str, job: Job, trainer: Trainer, threads: int
) -> tuple[float, float]:
    """The least time, and the accuracy. With one thread, shards train side by side."""
    task, shards, times = partial(_train, case, trainer, threads), range(len(job.chains)), []
    for _ in range(REPEATS):
        started = time.perf_counter()
        if threads == 1:
            weights = list(workers.map(task, shards))
        else:
            weights = workers.submit(_train_all, task, shards).result()
        times.append(time.perf_counter() - started)
    return min(times), job.accuracy(weights)


def operations_a_second(side: int = 1024) -> float:
    """Of one core, in a large product by PyTorch."""
    left, right = torch.randn(2, side, side)
    return 2 * side**3 / min(timeit.repeat(lambda: left @ right, number=1, repeat=5))


def figures(data: Path, cores: int = 2) -> Iterator[Figure]:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    torch.set_num_threads(1)
    jobs, spawn = {case: job_of(case, data) for case in CASES}, multiprocessing.get_context("spawn")
    hardware = f"{cores} cores of {host.processor()}, PyTorch {torch.__version__}"
    peers = {f"eager loop, {cores} processes": 1}
    peers |= {f"eager loop, {threads} threads": threads for threads in range(2, cores + 1)}
    with ProcessPoolExecutor(cores, spawn, _start, (jobs, spawn.Barrier(cores))) as workers:
        # Trivial tasks start the workers, and return only once all of them are warm.
        list(workers.map(abs, range(cores)))
        for case, job in jobs.items():
            least = job.operations() / operations_a_second() / cores
            seconds, accuracy = timed(workers, case, job, ours, 1)
            for peer, threads in peers.items():
                theirs, its_accuracy = timed(workers, case, job, eager, threads)
                print(f"{case}: {accuracy:.2%}; {peer}: {its_accuracy:.2%}", file=sys.stderr)
                check_accuracy(accuracy, its_accuracy)
                target = CASES[case][-1]
                yield Figure("mlp, CPU", case, seconds, peer, theirs, least, hardware, target)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path)
    arguments.add_argument("--cores", type=int, default=2)
    given = arguments.parse_args()
    report(list(figures(given.data, given.cores)), given.json)
