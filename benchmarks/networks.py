"""The accuracy of `cnn`, `resnet` and `vit` on test images they never saw, and their training time.

Usage: python -m benchmarks.networks MNIST_FOLDER FASHION_MNIST_FOLDER [ARCH...]

It places, plans and builds as the service does, in one process, and predicts on the GPU if there
is one.
"""

import sys
import time
from collections.abc import Sequence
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

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CLOTHES = {"flip": True, "warp": 0}
CASES: list[tuple[str, dict[str, Any]]] = [
    ("MNIST", {"arch": "cnn", "shards": 20}),
    ("MNIST", {"arch": "cnn", "shards": 1}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 20}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 20, **CLOTHES}),
    ("Fashion-MNIST", {"arch": "cnn", "shards": 1, **CLOTHES}),
    ("MNIST", {"arch": "resnet", "shards": 20}),
    ("Fashion-MNIST", {"arch": "resnet", "shards": 20, **CLOTHES}),
    ("MNIST", {"arch": "vit", "shards": 20}),
]


def read(folder: Path) -> tuple[Schema, pa.Table, pa.Table]:
    parts = [[File.at(path) for path in folder.glob(f"{part}-*")] for part in ("train", "t10k")]
    schema = propose_schema(parts[0], SchemaHints(), ReadOptions(), note=print)
    train, test = (
        pa.concat_tables(read_records(files, schema, ReadOptions(), purpose="add", note=print))
        for files in parts
    )
    return schema, train, test


def chains(recipe: Recipe, schema: Schema, rows: pa.Table) -> list[Work]:
    shards_N, slices_N = shards_of(rows, recipe, schema), slices_of(rows, recipe, schema)
    tables = {}
    for shard, position in set(zip(shards_N.tolist(), slices_N.tolist(), strict=True)):
        own = rows.filter((shards_N == shard) & (slices_N == position))
        tables[Slice(Shard("public", shard), int(position), b"", len(own))] = own
    return [
        Work(chain, None, [tables[stage.slice] for stage in chain if stage.slice])
        for chain in plan(recipe, schema, tables)
    ]


def timed(recipe: Recipe, schema: Schema, work: Sequence[Work]) -> tuple[list[Checkpoint], float]:
    started, last = time.perf_counter(), {}
    for outputs in build(recipe, schema, work, DEVICE):
        last |= {output.stage.shard: output.checkpoint for output in outputs}
    return [last[shard] for shard in sorted(last)], time.perf_counter() - started


def accuracy(recipe: Recipe, schema: Schema, shards: Sequence[Checkpoint], rows: pa.Table) -> float:
    net = architecture(recipe, schema)
    examples = net.encode(rows)
    votes_NC = sum(net.predict(shard, examples, DEVICE) * shard.records for shard in shards)
    return (votes_NC.argmax(1) == features.targets(rows, schema)).mean()


def main(mnist: str, fashion: str, *archs: str) -> None:
    data = {"MNIST": read(Path(mnist)), "Fashion-MNIST": read(Path(fashion))}
    print(f"On {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'one CPU thread'}.\n")
    print("| Data | Settings | Accuracy | All shards | One shard alone | With the same bits |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, choices in (case for case in CASES if not archs or case[1]["arch"] in archs):
        schema, train, test = data[name]
        recipe = write_out(RecipeChoices(**choices), schema, 1)
        work = chains(recipe, schema, train)
        shards, seconds = timed(recipe, schema, work)
        one = "|"
        if len(work) > 1:
            (alone,), again = timed(recipe, schema, work[-1:])
            one = f"{again:.1f} s | {'yes' if alone.digest() == shards[-1].digest() else 'NO'}"
        settings = ", ".join(f"{setting} {value}" for setting, value in choices.items())
        right = accuracy(recipe, schema, shards, test)
        print(f"| {name} | {settings} | {right:.2%} | {seconds:.1f} s | {one} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
