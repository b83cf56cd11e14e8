"""The demo's data: the heart-disease rows of four hospitals."""

from collections.abc import Collection
from importlib import resources
from pathlib import Path

from apple.data.schema import Column, Schema

HOSPITALS = ("budapest", "cleveland", "long-beach", "zurich")
CREDIT = (
    "Data: the Heart Disease databases of A. Janosi, W. Steinbrunn, M. Pfisterer and R. Detrano "
    "(UCI Machine Learning Repository, 1988), with a header, made-up patient ids and the diagnosis "
    "reduced to yes or no."
)

_NUMBERS = ("age", "trestbps", "chol", "thalach", "oldpeak", "ca")
_CATEGORIES = ("sex", "cp", "fbs", "restecg", "exang", "slope", "thal")
SCHEMA = Schema(
    columns=(
        *(Column(name=name, type="number") for name in _NUMBERS),
        *(Column(name=name, type="category") for name in _CATEGORIES),
    ),
    target="disease",
    classes=("no", "yes"),
    subject_column="patient",
)


def write_files(folder: Path, without: Collection[str] = ()) -> list[Path]:
    """A file for each hospital, leaving out the hospitals and the patients named."""
    folder.mkdir(parents=True)
    shipped = resources.files("apple_clients.demo") / "heart-disease"
    files = [folder / f"{hospital}.csv" for hospital in HOSPITALS if hospital not in without]
    for file in files:
        lines = (shipped / file.name).read_text("utf-8").splitlines(keepends=True)
        kept = (line for line in lines if line.partition(",")[0] not in without)
        file.write_text("".join(kept), "utf-8")
    return files
