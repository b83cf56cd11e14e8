"""`cnn`, `resnet` and `vit`: accuracy on the test images, and a forget's cost beside a training's.

Usage: python -m benchmarks.networks MNIST_FOLDER FASHION_MNIST_FOLDER [CASE...]

A case is a row's number, from 1. It places, plans and builds as the service does, with no storage.
On a GPU the times are seconds. On a CPU they are CPU-seconds, of a shard to each worker.
"""

import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from apple.data.options import ReadOptions, SchemaHints
from apple.data.reading import File, propose_schema, read_records
from apple.data.schema import Schema
from apple.graph.placement import shards_of, slices_of
from apple.graph.plan import Shard, Slice, plan
from apple.models import features
from apple.models.architecture import architecture
from apple.models.build import Work, build
from apple.models.checkpoint import Checkpoint
from apple.models.defaults import write_out
from apple.recipe import Recipe, RecipeChoices
from apple_kernels import host

Chain = Sequence[Checkpoint]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CLOCK = time.perf_counter if DEVICE == "cuda" else time.process_time
FORGETS = 10
CLOTHES = {"flip": True, "warp": 0}
CASES: list[tuple[str, dict[str, Any]]] = [
    ("MNIST", {"arch": "cnn", "shards": 1}),
    ("MNIST", {"arch": "cnn", "shards": 20}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 20}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 1, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 20, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "resnet", "shards": 20, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "vit", "shards": 20, **CLOTHES}),
]


def read(folder: Path) -> tuple[Schema, pa.Table, pa.Table]:
    parts = [[File.at(path) for path in folder.glob(f"{part}-*")] for part in ("train", "t10k")]
    schema = propose_schema(parts[0], SchemaHints(), ReadOptions(), note=print)
    train, test = (
        pa.concat_tables(read_records(files, schema, ReadOptions(), purpose="add", note=print))
        for files in parts
    )
    return schema, train, test


def cut(recipe: Recipe, schema: Schema, rows: pa.Table) -> list[list[pa.Table]]:
    """By shard and slice."""
    shards_N, slices_N = shards_of(rows, recipe, schema), slices_of(rows, recipe, schema)
    return [
        [rows.filter((shards_N == shard) & (slices_N == place)) for place in range(recipe.slices)]
        for shard in range(recipe.shards)
    ]


def work(
    recipe: Recipe, schema: Schema, shard: int, slices: list[pa.Table], clean: Chain = ()
) -> Work:
    """What a shard lacks, given the checkpoints of its first stages."""
    pieces = [Slice(Shard("public", shard), at, b"", len(rows)) for at, rows in enumerate(slices)]
    (stages,) = plan(recipe, schema, pieces)
    return Work(stages[len(clean) :], clean[-1] if clean else None, slices)


def timed(recipe: Recipe, schema: Schema, wanted: Sequence[Work]) -> tuple[list[Chain], float]:
    started, chains = CLOCK(), {}
    for outputs in build(recipe, schema, wanted, DEVICE):
        for output in outputs:
            chains.setdefault(output.stage.shard, []).append(output.checkpoint)
    return list(chains.values()), CLOCK() - started


def warm_up(recipe: Recipe, schema: Schema, rows: pa.Table) -> None:
    """Or the first work that is timed would pay for loading the libraries and their kernels."""
    brief = recipe.model_copy(update={"epochs": 1, "min_steps": 0, "slices": 1})
    timed(brief, schema, [work(brief, schema, 0, [rows.slice(0, 256)])])


def apart(recipe: Recipe, schema: Schema, wanted: Sequence[Work]) -> tuple[list[Chain], float]:
    """Each as a job of its own, and the sum of their times."""
    jobs, job = [[one] for one in wanted], partial(timed, recipe, schema)
    if DEVICE == "cuda":
        results = list(map(job, jobs))
    else:
        # No more workers than forgets, so that the machine is as busy for those as for a training.
        workers, first = min(os.cpu_count() or 1, FORGETS), (recipe, schema, wanted[0].slices[0])
        with ProcessPoolExecutor(workers, get_context("spawn"), warm_up, first) as pool:
            results = list(pool.map(job, jobs))
    return [chain for (chain,), _ in results], sum(seconds for _, seconds in results)


def forgets(
    recipe: Recipe, schema: Schema, shards: list[list[pa.Table]], chains: list[Chain]
) -> tuple[float, bool]:
    """The mean time for one image, of each slice in turn, and whether the last equals its twin."""
    missing = []
    for shard in range(FORGETS):
        place = shard % recipe.slices
        left = [rows[1:] if at == place else rows for at, rows in enumerate(shards[shard])]
        missing.append(work(recipe, schema, shard, left, chains[shard][:place]))
    (*_, successor), seconds = apart(recipe, schema, missing)
    (twin,), _ = timed(recipe, schema, [work(recipe, schema, shard, left)])
    exact = twin[-1].digest() == successor[-1].digest() != chains[shard][-1].digest()
    return seconds / FORGETS, exact


def accuracy(recipe: Recipe, schema: Schema, chains: list[Chain], rows: pa.Table) -> float:
    net = architecture(recipe, schema)
    examples = net.encode(rows)
    votes_NC = sum(net.predict(last, examples, DEVICE) * last.records for *_, last in chains)
    return (votes_NC.argmax(1) == features.targets(rows, schema)).mean()


def measure(choices: dict[str, Any], schema: Schema, train: pa.Table, test: pa.Table) -> str:
    recipe = write_out(RecipeChoices(**choices), schema, 1)
    shards = cut(recipe, schema, train)
    everything = [work(recipe, schema, shard, slices) for shard, slices in enumerate(shards)]
    warm_up(recipe, schema, train)
    chains, training = (timed if DEVICE == "cuda" else apart)(recipe, schema, everything)
    cells = f"{accuracy(recipe, schema, chains, test):.2%} | {training:.1f} s"
    if len(shards) < FORGETS:
        return f"{cells} | | |"
    one, exact = forgets(recipe, schema, shards, chains)
    return f"{cells} | {one:.2f} s | 1/{training / one:.1f} | {'yes' if exact else 'NO'}"


def main(mnist: str, fashion: str, *numbers: str) -> None:
    data = {"MNIST": read(Path(mnist)), "Fashion-MNIST": read(Path(fashion))}
    where = torch.cuda.get_device_name() if DEVICE == "cuda" else host.processor()
    print(f"{where}, torch {torch.__version__}\n")
    print("| Data | Settings | Accuracy | Training | One forget | Share | The twin's bits |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, choices in [CASES[int(number) - 1] for number in numbers] or CASES:
        settings = ", ".join(f"{setting} {value}" for setting, value in choices.items())
        print(f"| {name} | {settings} | {measure(choices, *data[name])} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
