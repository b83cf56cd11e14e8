"""`cnn`, `resnet` and `vit`: accuracy on the test images, and a forget's cost beside a training's.

Usage: python -m benchmarks.networks MNIST_FOLDER FASHION_MNIST_FOLDER [CASE...] [OPTIONS]

It places, plans and builds as the service does, with no storage.
On a GPU the times are seconds. On a CPU they are CPU-seconds, of a shard to each worker.
"""

import argparse
import json
import os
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
from apple.graph.schedule import schedule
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
FORGETS, HELD_OUT = 10, 10_000
CLOTHES = {"flip": True, "warp": 0}
LARGER = {"hidden": (32, 64, 128), "epochs": 40}
CASES: list[tuple[str, dict[str, Any]]] = [
    ("MNIST", {"arch": "cnn", "shards": 1}),
    ("MNIST", {"arch": "cnn", "shards": 20}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 20}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 1, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 20, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "resnet", "shards": 20, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "vit", "shards": 20, **CLOTHES}),
    ("MNIST", {"arch": "cnn", "shards": 20, "epochs": 60}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 30, **CLOTHES, **LARGER}),
    ("MNIST", {"arch": "cnn", "shards": 1, "epochs": 60}),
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
    recipe: Recipe, schema: Schema, shard: int, slices: Sequence[pa.Table], clean: Chain = ()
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
    recipe: Recipe, schema: Schema, shards: list[list[pa.Table]], chains: Sequence[Chain]
) -> list[Work]:
    """What forgetting one image leaves to build, for an image of each slice in turn."""
    missing = []
    for shard in range(FORGETS):
        place = shard % recipe.slices
        left = [rows[1:] if at == place else rows for at, rows in enumerate(shards[shard])]
        missing.append(work(recipe, schema, shard, left, chains[shard][:place]))
    return missing


def steps(recipe: Recipe, wanted: Sequence[Work]) -> int:
    return sum(len(schedule(recipe, stage).rates_T) for one in wanted for stage in one.stages)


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
        return f"{cells} | | | |"

    missing, last = forgets(recipe, schema, shards, chains), FORGETS - 1
    successors, seconds = apart(recipe, schema, missing)
    (twin,), _ = timed(recipe, schema, [work(recipe, schema, last, missing[last].slices)])
    exact = twin[-1].digest() == successors[last][-1].digest() != chains[last][-1].digest()
    one, fewer = seconds / FORGETS, steps(recipe, everything) / steps(recipe, missing) * FORGETS
    shares = f"1/{training / one:.1f} | 1/{fewer:.1f}"
    return f"{cells} | {one:.2f} s | {shares} | {'yes' if exact else 'NO'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("fashion", type=Path)
    parser.add_argument("cases", type=int, nargs="*", help=f"from 1 to {len(CASES)}")
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, over each case's")
    parser.add_argument("--held-out", action="store_true", help="score the last training images")
    asked = parser.parse_args()
    data = {"MNIST": read(asked.mnist), "Fashion-MNIST": read(asked.fashion)}
    where = torch.cuda.get_device_name() if DEVICE == "cuda" else host.processor()
    print(f"{where}, torch {torch.__version__}\n")
    costs = "Training | One forget | Of the time | Of the steps"
    print(f"| Case | Data | Settings | Accuracy | {costs} | The twin's bits |")
    print("| --- " * 9 + "|")
    for number in asked.cases or range(1, len(CASES) + 1):
        name, choices = CASES[number - 1]
        (schema, train, test), choices = data[name], choices | asked.settings
        if asked.held_out:
            train, test = train[:-HELD_OUT], train[-HELD_OUT:]
        settings = ", ".join(f"{setting} {value}" for setting, value in choices.items())
        cells = measure(choices, schema, train, test)
        print(f"| {number} | {name} | {settings} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
