"""The dry run's estimates against the forgets that follow them, on a tuned server.

Usage: python -m benchmarks.estimates DATA DEVICE [CASE...] [--workers N] [--tuning FILE]
           [--keep FILE]

`apple tune` sees only made-up records, and runs before any of these datasets is added. Each list
is of scattered records, and no estimate knows of the forget that it is held to. The table is that
of docs/tuning.md, and is printed a row at a time.
"""

import argparse
import os
import random
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from apple_clients import Client
from apple_server.tuning.kept import machine, path_in
from benchmarks import public_data as public
from benchmarks.lists import CASES as LISTED
from benchmarks.lists import SHARDED, Case, seconds
from benchmarks.service import serving

LISTS = (1, 1, 8, 200)
HEADINGS = ("Model", "Data", "Device", "Forget 1", "Another 1", "Forget 8", "Forget 200")
TOLERANCE = 0.3
CASES = LISTED | {
    "ridge-adult": Case(public.adult, {"arch": "ridge"}, {}),
    "mlp-adult": Case(public.adult, {"arch": "mlp"}, {}),
    "trees-adult": Case(public.adult, {"arch": "trees"}, {}),
    "mlp-table": Case(public.diabetes, {"arch": "mlp"}, SHARDED),
}
USUAL = {
    "cpu": ["ridge", "ridge-adult", "trees-adult", "linear", "mlp", "mlp-adult", "mlp-table"],
    "cuda": ["ridge", "mlp-adult", "mlp", "cnn", "gated-conv"],
}
NAMES = {
    "mnist": "MNIST",
    "adult": "Adult",
    "diabetes": "diabetes-130",
    "shakespeare": "Shakespeare",
    "cpu": "CPU",
    "cuda": "GPU",
}


def forget(client: Client, dataset: str, records: list[str]) -> tuple[float, float]:
    """Its seconds, and the error of the estimate."""
    estimate = client.forget(dataset, records=records, dry_run=True).estimated_seconds
    started = time.perf_counter()
    erasure = client.forget(dataset, records=records)
    taken = time.perf_counter() - started
    client.receipt(erasure.id)  # or the registry would issue it during the next, and not be idle
    return taken, estimate / taken - 1


def errors(client: Client, name: str, data: Path, device: str) -> list[float]:
    case = CASES[name]
    with TemporaryDirectory() as scratch:
        split = case.data(data, Path(scratch))
        client.add(name, *split.train, **split.adding)
    keys = [record.key for record in client.records(name)]
    random.Random(0).shuffle(keys)
    client.train(name, name, device, **case.recipe | case.placement)
    found = [forget(client, name, [keys.pop() for _ in range(length)]) for length in LISTS]
    cells = [f"`{case.recipe['arch']}`", *(NAMES.get(n, n) for n in (case.data.__name__, device))]
    cells += [f"{taken:.2f} s, {round(100 * error):+}%" for taken, error in found]
    print(f"| {' | '.join(cells)} |", flush=True)
    return [error for _, error in found]


def main(
    data: Path,
    device: str,
    cases: list[str],
    workers: str,
    tuning: Path | None,
    keep: Path | None = None,
) -> None:
    started, load = time.perf_counter(), os.getloadavg()[0]
    with (
        TemporaryDirectory() as home,
        serving(Path(home), workers=workers) as service,
        Client(service.url, service.token) as client,
    ):
        if tuning:
            path_in(service.home).parent.mkdir()
            shutil.copy(tuning, path_in(service.home))
        else:
            print(f"Tuned in {seconds(client.tune):.0f} s.\n", flush=True)
        if keep:
            shutil.copy(path_in(service.home), keep)
        print(f"| {' | '.join(HEADINGS)} |")
        print("| --- " * len(HEADINGS) + "|")
        found = [e for name in cases or USUAL[device] for e in errors(client, name, data, device)]
    within = sum(abs(error) <= TOLERANCE for error in found)
    print(f"\n{within} of {len(found)} estimates are within {TOLERANCE:.0%}.")
    print(f"{time.perf_counter() - started:.0f} s on {machine()}, at a load of {load:.1f} before.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("device", choices=USUAL)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--workers", default="", help="by default, one for each core")
    parser.add_argument("--tuning", type=Path, help="a file that `apple tune` has kept")
    parser.add_argument("--keep", type=Path, help="where to copy that file, for a later --tuning")
    main(**vars(parser.parse_args()))
