"""The dry run's estimates against the forgets that follow them, on a tuned server.

Usage: python -m benchmarks.estimates DATA DEVICE [CASE...] [--workers N] [--tuning FILE]

`apple tune` sees only made-up records, and runs before any of these datasets is added. Each list
is of scattered records, and no estimate knows of the forget that it is held to.
"""

import argparse
import random
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from apple_clients import Client
from apple_server.tuning.kept import path_in
from benchmarks import public_data as public
from benchmarks.lists import CASES as LISTED
from benchmarks.lists import SHARDED, Case, seconds
from benchmarks.service import serving

LISTS = (1, 1, 8, 200)
TOLERANCE = 0.3
CASES = LISTED | {
    "ridge-adult": Case(public.adult, {"arch": "ridge"}, {}),
    "mlp-adult": Case(public.adult, {"arch": "mlp"}, {}),
    "trees-adult": Case(public.adult, {"arch": "trees"}, {}),
    "mlp-table": Case(public.diabetes, {"arch": "mlp"}, SHARDED),
}
USUAL = {
    "cpu": ["ridge", "ridge-adult", "trees-adult", "linear", "mlp", "mlp-adult", "mlp-table"],
    "cuda": ["ridge", "mlp", "mlp-adult", "cnn", "gated-conv"],
}


def errors(client: Client, name: str, data: Path, device: str) -> list[float]:
    case = CASES[name]
    with TemporaryDirectory() as scratch:
        split = case.data(data, Path(scratch))
        client.add(name, *split.train, **split.adding)
    client.train(name, name, device, **case.recipe | case.placement)
    keys = [record.key for record in client.records(name)]
    random.Random(0).shuffle(keys)
    cells, found = [], []
    for length in LISTS:
        records = [keys.pop() for _ in range(length)]
        estimate = client.forget(name, records=records, dry_run=True).estimated_seconds
        taken = seconds(partial(client.forget, name, records=records))
        found.append(estimate / taken - 1)
        cells.append(f"{taken:.2f} s, {found[-1]:+.0%}")
    print(f"| {name} | {device} | {' | '.join(cells)} |", flush=True)
    return found


def main(data: Path, device: str, cases: list[str], workers: str, tuning: Path | None) -> None:
    with (
        TemporaryDirectory() as home,
        serving(Path(home), workers=workers) as service,
        Client(service.url, service.token) as client,
    ):
        if tuning:
            path_in(service.home).parent.mkdir()
            shutil.copy(tuning, path_in(service.home))
        else:
            print(f"Tuned in {seconds(client.tune):.0f} s.\n")
        print(f"| Case | Device | {' | '.join(f'Forget {length}' for length in LISTS)} |")
        print("| --- " * (2 + len(LISTS)) + "|")
        found = [e for name in cases or USUAL[device] for e in errors(client, name, data, device)]
    within = sum(abs(error) <= TOLERANCE for error in found)
    print(f"\n{within} of {len(found)} estimates are within {TOLERANCE:.0%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("device", choices=USUAL)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--workers", default="", help="by default, one for each core")
    parser.add_argument("--tuning", type=Path, help="a file that `apple tune` has kept")
    main(**vars(parser.parse_args()))
