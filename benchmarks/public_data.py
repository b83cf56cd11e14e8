"""The public datasets, each with its training and test files and the options that read them."""

import csv
import gzip
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ADULT_COLUMNS = (
    "age,workclass,fnlwgt,education,education-num,marital-status,occupation,relationship,race,sex,"
    "capital-gain,capital-loss,hours-per-week,native-country,income"
)


@dataclass(frozen=True)
class Split:
    train: list[Path]
    test: list[Path]
    adding: dict[str, Any] = field(default_factory=dict)
    scoring: dict[str, Any] = field(default_factory=dict)


def adult(data: Path, _: Path) -> Split:
    columns = {"columns": ADULT_COLUMNS.split(",")}
    return Split(
        [data / "adult/adult.data.gz"],
        [data / "adult/adult.test.gz"],
        columns | {"target": "income"},
        columns | {"map_class": {"<=50K.": "<=50K", ">50K.": ">50K"}},
    )


def diabetes(data: Path, scratch: Path) -> Split:
    """The test rows are those with patient_nbr // 9 % 5 == 0."""
    with gzip.open(data / "diabetes-130/diabetic_data.csv.gz", "rt", newline="") as file:
        header, *rows = csv.reader(file)
    train, test = scratch / "diabetes-train.csv", scratch / "diabetes-test.csv"
    for path in (train, test):
        own = [row for row in rows if (int(row[1]) // 9 % 5 == 0) == (path == test)]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([header, *own])
    roles = {"target": "readmitted", "id_column": "encounter_id", "subject_column": "patient_nbr"}
    return Split([train], [test], roles)


def mnist(data: Path, _: Path) -> Split:
    return Split(sorted(data.glob("mnist/train-*")), sorted(data.glob("mnist/t10k-*")))
