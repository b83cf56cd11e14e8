"""A small, seeded table of visits, and files of it."""

import csv
import random
from dataclasses import dataclass, fields, replace
from datetime import date, timedelta
from itertools import groupby

from apple.data.schema import Column, Schema

SOURCES = ("north", "south", "east")
COLUMNS = (
    Column(name="age", type="number"),
    Column(name="ward", type="category"),
    Column(name="day", type="date"),
)


@dataclass(frozen=True)
class Visit:
    source: str
    visit: str
    patient: str
    age: float | None
    ward: str
    day: date
    outcome: str | float

    def but(self, **changes):
        return replace(self, **changes)


def schema(ids=True, task="classify"):
    return Schema(
        task=task,
        columns=COLUMNS,
        target="outcome",
        classes=("home", "stay") if task == "classify" else (),
        subject_column="patient",
        id_column="visit" if ids else None,
        ignored=() if ids else ("visit",),
    )


def visits(count, seed=0, first=0, task="classify"):
    draw = random.Random(seed)
    made = []
    for number in range(first, first + count):
        age, ward = draw.randint(18, 90), draw.choice("ABCD")
        risk = age / 20 + (ward == "A") + draw.gauss(0, 0.3)
        made.append(
            Visit(
                source=draw.choice(SOURCES),
                visit=f"visit-{number}",
                patient=f"patient-{draw.randrange(max(2, count // 2))}",
                age=None if draw.random() < 0.05 else age,
                ward=ward,
                day=date(2025, 1, 1) + timedelta(draw.randrange(90)),
                outcome=round(risk, 2) if task == "regress" else "stay" if risk > 3 else "home",
            )
        )
    return made


def without(rows, *patients):
    return [row for row in rows if row.patient not in patients]


def write(path, rows):
    names = [field.name for field in fields(Visit)][1:]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *([getattr(row, n) for n in names] for row in rows)])
    return path


def files(folder, rows):
    """One for each source, named after it."""
    ordered = sorted(rows, key=lambda row: row.source)
    return [write(folder / name, list(own)) for name, own in groupby(ordered, lambda r: r.source)]
