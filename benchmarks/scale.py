"""How adding, training and forgetting grow with the records and with the sources of a dataset.

Usage: python -m benchmarks.scale DATA [--records N...] [--sources N...]

It needs Linux. Each size has one server with two workers, which does all its rows in turn.
"""

import argparse
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from apple_clients import Client
from benchmarks import visits
from benchmarks.service import Service, serving
from benchmarks.usage import usage_of

DATASET, FORGETS, RECORDS_A_SOURCE = "visits", 2, 10
# One epoch: more would take longer, and neither more memory nor more bytes.
MLP = {"arch": "mlp", "epochs": 1}
BY_SUBJECT = {
    "`ridge`": {},
    "`mlp`, 20 shards": MLP | {"shards": 20},
    "`mlp`, 4 shards": MLP | {"shards": 4},  # the default, whose shards take the most memory
}
BY_SOURCE = {
    "`ridge`": {},
    "`mlp`, 20 shards": MLP | {"shards": 20, "place_by": "source"},
    # As little learning as can be, so that the bookkeeping of the shards is what shows.
    "`linear`, a shard each": {"arch": "linear", "shards": "each", "slices": 1, "epochs": 1},
}


@dataclass(frozen=True)
class Registry:
    service: Service
    client: Client

    def report(self, name: str, *works: Callable[[], object]) -> None:
        """CPU-seconds and bytes are the mean of the works."""
        used = usage_of(self.service, lambda: [work() for work in works])
        cells = (
            f"{used.cpu_seconds / len(works):.2f}",
            *(f"{size / len(works) / 1e6:,.1f}" for size in (used.read, used.written)),
            *(f"{size / 1e6:,.0f}" for size in (used.idle_memory, used.peak_memory)),
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    def add(self, file: Path, expected: int, **options: Any) -> None:
        added = self.client.add(DATASET, file, types=visits.CODES, **visits.ROLES, **options)
        assert added.records == expected, added

    def forget(self, **selecting: Any) -> None:
        erasure = self.client.forget(DATASET, **selecting)
        assert erasure.status == "done", erasure


@contextmanager
def opened(home: Path) -> Iterator[Registry]:
    with serving(home, workers="2") as service, Client(service.url, service.token) as client:
        yield Registry(service, client)


def train_and_forget(
    registry: Registry, models: dict[str, dict[str, Any]], kind: str, ids: list[str]
) -> None:
    """As versions of one model, so that a forget builds only the newest again."""
    for number, (name, recipe) in enumerate(models.items()):
        own = ids[number :: len(models)]
        train = partial(registry.client.train, "risk", DATASET, "cpu", **recipe)
        registry.report(f"Train {name}", train)
        first, *others = (partial(registry.forget, **{f"{kind}s": [one]}) for one in own)
        first()  # it also reads the code that it imports
        registry.report(f"Forget a {kind} from it", *others)


def heading(title: str) -> None:
    print(f"\n| {title} | CPU-seconds | MB read | MB written | MB in memory before | At the peak |")
    print("| --- " * 6 + "|")


def _database_bytes(home: Path) -> int:
    """With the pages that are still in its write-ahead log."""
    with closing(sqlite3.connect(home / "registry.db")) as database:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(size).fetchone()[0]


def sizes(file: Path, home: Path) -> str:
    blocks = sum(path.stat().st_size for path in (home / "blobs").glob("*/*"))
    parts = {
        "the file": file.stat().st_size,
        "the stored rows": blocks,
        "the database": _database_bytes(home),
    }
    return "\nIn MB: " + ", ".join(f"{name} {size / 1e6:,.1f}" for name, size in parts.items())


def with_records(data: Path, folder: Path, count: int) -> None:
    heading(f"{count:,} records")
    file, home = visits.write_visits(data, folder / "visits.csv", count), folder / "home"
    few = visits.write_visits(data, folder / "few.csv", RECORDS_A_SOURCE)
    patients = visits.patients(data, count, len(BY_SUBJECT) * (1 + FORGETS))
    with opened(home) as registry:
        registry.report("Add", partial(registry.add, file, count))
        registry.add(few, RECORDS_A_SOURCE)
        rewrite = partial(registry.forget, sources=[few.name])
        registry.report(f"Forget a source of {RECORDS_A_SOURCE} records, with no model", rewrite)
        stored = sizes(file, home)
        train_and_forget(registry, BY_SUBJECT, "subject", patients)
    print(stored)


def with_sources(data: Path, folder: Path, count: int) -> None:
    def written(clinics: range) -> Path:
        path = folder / f"from-{clinics.start}.csv"
        return visits.write_clinics(data, path, clinics, RECORDS_A_SOURCE)

    heading(f"{count:,} sources")
    file, home = written(range(count)), folder / "home"
    later = [written(range(number, number + 1)) for number in range(count, count + 5)]
    clinics = [visits.clinic(number) for number in range(len(BY_SOURCE) * (1 + FORGETS))]
    with opened(home) as registry:
        add = partial(registry.add, source_column=visits.SOURCE_COLUMN)
        registry.report("Add", partial(add, file, count * RECORDS_A_SOURCE))
        registry.report("Add the same again", partial(add, file, 0))
        registry.report("Add one more source", *(partial(add, f, RECORDS_A_SOURCE) for f in later))
        stored = sizes(file, home)
        train_and_forget(registry, BY_SOURCE, "source", clinics)
    print(stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds diabetes-130/")
    parser.add_argument("--records", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--sources", type=int, nargs="*", default=[1_000, 10_000])
    asked = parser.parse_args()
    for measure, counts in ((with_records, asked.records), (with_sources, asked.sources)):
        for count in counts:
            with TemporaryDirectory() as folder:
                measure(asked.data, Path(folder), count)


if __name__ == "__main__":
    main()
