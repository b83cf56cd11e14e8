"""diabetes-130 at any size: its rows over and over, under new ids."""

import csv
import gzip
from collections.abc import Iterator
from functools import cache
from itertools import count, islice
from pathlib import Path

ROLES = {"target": "readmitted", "id_column": "encounter_id", "subject_column": "patient_nbr"}
SOURCE_COLUMN = "clinic"
CODES = {f"diag_{n}": "category" for n in (1, 2, 3)}
"""Declared, so that every size has the same schema."""


@cache
def _table(data: Path) -> list[list[str]]:
    with gzip.open(data / "diabetes-130/diabetic_data.csv.gz", "rt", newline="") as file:
        return list(csv.reader(file))


def visits(data: Path) -> Iterator[list[str]]:
    """Without end. Each round has encounters and patients of its own."""
    for turn in count():
        for encounter, patient, *rest in islice(_table(data), 1, None):
            yield [f"{turn}-{encounter}", f"{turn}-{patient}", *rest]


def patients(data: Path, records: int, wanted: int) -> list[str]:
    """Those of evenly spaced visits among the first `records`."""
    step = records // wanted
    return [row[1] for row in islice(visits(data), step // 2, step * wanted, step)]


def first_row(data: Path) -> dict[str, str]:
    return dict(zip(*_table(data)[:2], strict=True))


def write_visits(data: Path, path: Path, records: int) -> Path:
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(_table(data)[0])
        table.writerows(islice(visits(data), records))
    return path


def clinic(number: int) -> str:
    return f"clinic-{number}"


def write_clinics(data: Path, path: Path, clinics: range, each: int) -> Path:
    """Every clinic numbers its own visits from 0, so they all use the same ids."""
    rows = islice(visits(data), clinics.start * each, clinics.stop * each)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([SOURCE_COLUMN, *_table(data)[0]])
        table.writerows(
            [clinic(clinics[at // each]), at % each, *row[1:]] for at, row in enumerate(rows)
        )
    return path
