"""A projection of training and forgetting to 8 and 64 GPUs, from stage times measured on one.

Usage: python -m benchmarks.projection DATA [--settings JSON] [--images N] [--repeats N]

The rule: shards exchange nothing, so the job ends when its busiest card does. The chains to be
built are dealt to the cards in turn, the longest first. The first card's hand is then built on the
card that is here, and that time is the projection. It counts no storage, network or scheduling.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import torch

from apple.data.schema import Schema
from apple.models.build import Work
from apple.models.defaults import write_out
from apple.recipe import Recipe, RecipeChoices
from apple_kernels import host
from benchmarks.networks import DEVICE, Chain, cut, read, steps, timed, warm_up, work

CARDS, LISTS = (1, 8, 64), (1, 200)
SETTINGS = {"arch": "cnn", "shards": 128}


def busiest_hand(recipe: Recipe, wanted: Sequence[Work], cards: int) -> list[Work]:
    return sorted(wanted, key=lambda one: -steps(recipe, [one]))[::cards]


def after_forgetting(
    recipe: Recipe, schema: Schema, rows: pa.Table, chains: Sequence[Chain], count: int
) -> list[Work]:
    """What a list of scattered records leaves to build."""
    gone = np.random.default_rng(0).permutation(len(rows)) < count
    lost, left = cut(recipe, schema, rows.filter(gone)), cut(recipe, schema, rows.filter(~gone))
    missing = []
    for shard, slices in enumerate(lost):
        if touched := [place for place, records in enumerate(slices) if len(records)]:
            missing.append(work(recipe, schema, shard, left[shard], chains[shard][: touched[0]]))
    return missing


def row(name: str, recipe: Recipe, schema: Schema, wanted: Sequence[Work], repeats: int) -> str:
    times = []
    for cards in CARDS:
        hand = busiest_hand(recipe, wanted, cards)
        times.append(median(timed(recipe, schema, hand)[1] for _ in range(repeats)))
    projected = (f"{seconds:.3f} s, {times[0] / seconds:.1f}x" for seconds in times[1:])
    stages = sum(len(one.stages) for one in wanted)
    return f"| {name} | {len(wanted)} | {stages} | {times[0]:.3f} s | {' | '.join(projected)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mnist/")
    parser.add_argument("--settings", type=json.loads, default={}, help=f"JSON, over {SETTINGS}")
    parser.add_argument("--images", type=int, help="train on the first so many")
    parser.add_argument("--repeats", type=int, default=3, help="a time is the median of so many")
    asked = parser.parse_args()

    schema, rows, _ = read(asked.data / "mnist")
    rows, settings = rows[: asked.images].combine_chunks(), SETTINGS | asked.settings
    recipe = write_out(RecipeChoices(**settings), schema, 1)
    shards = enumerate(cut(recipe, schema, rows))
    everything = [work(recipe, schema, shard, slices) for shard, slices in shards]
    warm_up(recipe, schema, rows)
    chains, _ = timed(recipe, schema, everything)

    where = torch.cuda.get_device_name() if DEVICE == "cuda" else host.processor()
    print(f"{where}, torch {torch.__version__}: {len(rows):,} images, {settings}\n")
    projected = " | ".join(f"{cards} cards, projected" for cards in CARDS[1:])
    print(f"| Work | Shards | Stages | 1 card, measured | {projected} |")
    print("| --- " * (3 + len(CARDS)) + "|")
    print(row("Training", recipe, schema, everything, asked.repeats), flush=True)
    for count in LISTS:
        missing = after_forgetting(recipe, schema, rows, chains, count)
        print(row(f"Forget {count}", recipe, schema, missing, asked.repeats), flush=True)


if __name__ == "__main__":
    main()
