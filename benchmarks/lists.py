"""Lists of 1, 8 and 200 scattered records, against training one unsharded model anew.

Usage: python -m benchmarks.lists DATA_FOLDER DEVICE CASE... [--backbone NAME]

The times are of a running server, from the request to the new version. The sharded model is scored
before its forgets.
"""

import argparse
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.models.architecture import architecture
from apple.models.features import targets
from apple.models.nets.supervised import Supervised
from apple.offline.opening import open_ensemble
from apple_clients import Client
from benchmarks import public_data as public
from benchmarks.service import serving

LISTS = {1: 3, 8: 1, 200: 1}
"""Each length, and how many such lists are timed."""
WHOLE, SHARDED = {"shards": 1, "slices": 1}, {"shards": 20}


@dataclass(frozen=True)
class Case:
    data: Callable[[Path, Path], public.Split]
    recipe: dict[str, Any]
    placement: dict[str, int]


CASES = {
    "ridge": Case(public.mnist, {"arch": "ridge"}, WHOLE),
    "ridge-fashion": Case(public.fashion, {"arch": "ridge"}, WHOLE),
    "ridge-table": Case(public.diabetes, {"arch": "ridge"}, WHOLE),
    "trees": Case(public.diabetes, {"arch": "trees"}, SHARDED),
    **{
        arch: Case(public.mnist, {"arch": arch}, SHARDED)
        for arch in ("linear", "mlp", "cnn", "resnet", "vit")
    },
    "vit-small": Case(public.mnist_6000, {"arch": "vit", "epochs": 10, "batch_size": 16}, SHARDED),
    "module": Case(public.mnist, {"arch": "module", "module": "gated"}, SHARDED),
    "gated-conv": Case(public.shakespeare, {"arch": "gated-conv"}, SHARDED),
    "lora": Case(public.mnist_6000, {"arch": "lora", "resolution": 56}, SHARDED),
}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def score(client: Client, model: str, split: public.Split, device: str, scratch: Path) -> str:
    """The service predicts on the CPU, where twenty deep shards would take minutes."""
    ensemble = open_ensemble(client.download(model, scratch / "model.safetensors"))
    net = architecture(ensemble.recipe, ensemble.schema)
    if device == "cpu" or not isinstance(net, Supervised):
        scores = client.evaluate(model, *split.test, **split.scoring)
        return f"{scores.accuracy:.2%}" if scores.accuracy else f"{scores.perplexity:.2f}"
    files = list(map(File.at, split.test))
    rows = pa.concat_tables(read_records(files, ensemble.schema, ReadOptions(), purpose="evaluate"))
    examples = net.encode(rows)
    votes_NC = sum(net.predict(one, examples, device) * one.records for one in ensemble.shards)
    return f"{(votes_NC.argmax(1) == targets(rows, ensemble.schema)).mean():.2%}"


def measure(client: Client, name: str, data: Path, device: str, backbone: str) -> list[str]:
    case = CASES[name]
    recipe = case.recipe | ({"backbone": backbone} if name == "lora" else {})
    with TemporaryDirectory() as folder:
        split = case.data(data, scratch := Path(folder))
        # Each in a dataset of its own, or the forgets would retrain both. The first warms up.
        client.add(name, *split.train, **split.adding)
        client.add(whole := f"{name}-whole", *split.train, **split.adding)
        client.train(name, name, device, **recipe | case.placement)
        anew = seconds(partial(client.train, whole, whole, device, **recipe | WHOLE))
        scores = [score(client, model, split, device, scratch) for model in (whole, name)]

    keys = [record.key for record in client.records(name)]
    random.Random(0).shuffle(keys)
    cells = [case.data.__name__, f"{anew:.1f} s", *scores]
    for length, times in LISTS.items():
        lists = [[keys.pop() for _ in range(length)] for _ in range(times)]
        taken = mean(seconds(partial(client.forget, name, records=one)) for one in lists)
        cells.append(f"{taken:.2f} s, {anew / taken:.1f}x")
    return cells


def main(data: Path, device: str, cases: list[str], backbone: str) -> None:
    print("| Case | Data | Anew, unsharded | Its score | Sharded score | 1 | 8 | 200 |")
    print("| --- " * 8 + "|")
    settings = {"workers": "2", "backbones": os.environ.get("APPLE_BACKBONES", "")}
    with (
        TemporaryDirectory() as home,
        serving(Path(home), **settings) as service,
        Client(service.url, service.token) as client,
    ):
        for name in cases:
            cells = measure(client, name, data, device, backbone)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("device", choices=("cpu", "cuda"))
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--backbone", default="facebook/dinov2-small", help="for lora")
    main(**vars(parser.parse_args()))
