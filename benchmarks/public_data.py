"""The public datasets, each with its training and test files and the options that read them."""

import csv
import gzip
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from apple_clients.demo import hospitals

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


def mnist_6000(data: Path, scratch: Path) -> Split:
    """The first tenth of each part."""
    whole, few = mnist(data, scratch), [scratch / "train.npz", scratch / "test.npz"]
    for path, files, count in zip(few, (whole.train, whole.test), (6_000, 1_000), strict=True):
        images, labels = arrays(files)
        np.savez(path, images=images[:count], labels=labels[:count])
    return Split(few[:1], few[1:])


def every_fifth(files: Sequence[Path], scratch: Path, **adding: Any) -> Split:
    """Every fifth row is a test row."""
    header = files[0].read_text().splitlines()[0]
    rows = [row for file in files for row in file.read_text().splitlines()[1:]]
    train, test = (scratch / f"{files[0].stem}-{part}.csv" for part in ("train", "test"))
    train.write_text("\n".join([header, *(row for at, row in enumerate(rows) if at % 5)]))
    test.write_text("\n".join([header, *rows[::5]]))
    return Split([train], [test], adding)


def heart(_: Path, scratch: Path) -> Split:
    return every_fifth(hospitals.write_files(scratch / "heart"), scratch, schema=hospitals.SCHEMA)


def wine(data: Path, scratch: Path) -> Split:
    red = data / "wine-quality/winequality-red.csv"
    return every_fifth([red], scratch, target="quality", task="regress")


def adult_300(data: Path, scratch: Path) -> Split:
    whole, few = adult(data, scratch), scratch / "adult-300.csv"
    rows = gzip.decompress(whole.train[0].read_bytes()).decode().strip().split("\n")
    few.write_text("\n".join(random.Random(0).sample(rows, 300)))
    return Split([few], whole.test, whole.adding, whole.scoring)


def wine_300(data: Path, scratch: Path) -> Split:
    whole, few = wine(data, scratch), scratch / "wine-300.csv"
    header, *rows = whole.train[0].read_text().split("\n")
    few.write_text("\n".join([header, *random.Random(0).sample(rows, 300)]))
    return Split([few], whole.test, whole.adding)


def sms(data: Path, scratch: Path) -> Split:
    """Every fifth row is a test row."""
    rows = (data / "sms-spam/SMSSpamCollection").read_text().rstrip().split("\n")
    train, test = scratch / "sms-train.tsv", scratch / "sms-test.tsv"
    train.write_text("\n".join(row for at, row in enumerate(rows) if at % 5))
    test.write_text("\n".join(rows[::5]))
    columns = {"columns": ["label", "text"]}
    return Split([train], [test], columns | {"kind": "text", "target": "label"}, columns)


def fashion(data: Path, _: Path) -> Split:
    """From DATA, or from where Debian's dataset-fashion-mnist puts it."""
    folder = data / "fashion-mnist"
    folder = folder if folder.is_dir() else Path("/usr/share/datasets/fashion-mnist")
    return Split(sorted(folder.glob("train-*")), sorted(folder.glob("t10k-*")))


def shakespeare(data: Path, scratch: Path) -> Split:
    """A record is a speech, and every twentieth is a test record."""
    text = gzip.decompress((data / "tinyshakespeare/input.txt.gz").read_bytes()).decode()
    speeches = list(filter(None, map(str.strip, text.split("\n\n"))))
    train, test = scratch / "speeches-train.txt", scratch / "speeches-test.txt"
    train.write_text("\n\n".join(one for at, one in enumerate(speeches) if at % 20 != 19))
    test.write_text("\n\n".join(speeches[19::20]))
    return Split([train], [test], {"kind": "text", "split": "paragraphs"}, {"split": "paragraphs"})


def arrays(files: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
    """The images and the labels of one of MNIST's pairs of files."""
    pixels, labels = (
        np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)
        for path, header in zip(files, (16, 8), strict=True)
    )
    return pixels.reshape(-1, 28, 28), labels
