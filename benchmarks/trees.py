"""Default `trees`, through the service, beside scikit-learn's boosting on all the rows.

Usage: python -m benchmarks.trees DATA_FOLDER
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.preprocessing import OrdinalEncoder

from apple.api.predictions import Scores
from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.data.rows import feature
from apple.data.schema import Schema
from apple.models.features import targets
from apple.models.scores import score_classes, score_values
from apple_clients import Client
from apple_clients.demo import hospitals
from benchmarks.public_data import Split, adult, diabetes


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


def peer(schema: Schema, split: Split, ranks: bool) -> Scores:
    """With its defaults. A category is its rank in the alphabet, or one of 255 with no order."""

    def read(paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        files = [File(path.name, partial(path.open, "rb")) for path in paths]
        options = ReadOptions(**split.scoring) if paths == split.test else training
        rows = pa.concat_tables(read_records(files, schema, options, purpose="evaluate"))
        columns = [np.asarray(rows[feature(column)], object) for column in schema.columns]
        return np.stack(columns, axis=1), targets(rows, schema)

    training = ReadOptions(columns=split.adding.get("columns"))
    (train_ND, known_N), (test_MD, truth_M) = read(split.train), read(split.test)
    if any(kinds := [column.type == "category" for column in schema.columns]):
        unknown = {"handle_unknown": "use_encoded_value", "unknown_value": np.nan}
        coder = OrdinalEncoder(max_categories=None if ranks else 255, **unknown)
        train_ND[:, kinds] = coder.fit_transform(train_ND[:, kinds])
        test_MD[:, kinds] = coder.transform(test_MD[:, kinds])
    train_ND, test_MD = train_ND.astype(float), test_MD.astype(float)
    settings = {"categorical_features": None if ranks else kinds, "random_state": 0}
    if schema.task == "regress":
        model = HistGradientBoostingRegressor(**settings).fit(train_ND, known_N)
        return score_values(model.predict(test_MD), truth_M)
    model = HistGradientBoostingClassifier(**settings).fit(train_ND, known_N)
    return score_classes(model.predict_proba(test_MD), truth_M, schema.classes)


def report(data: str, model: str, scores: Scores) -> None:
    figures = ((scores.accuracy, ".2%"), (scores.log_loss, ".4f"), (scores.rmse, ".4f"))
    shown = " | ".join("" if figure is None else format(figure, form) for figure, form in figures)
    print(f"| {data} | {model} | {shown} |", flush=True)


def main(data: Path) -> None:
    print("| Data | Model | Accuracy | Log loss | RMSE |")
    print("| --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch, Client(home=Path(scratch) / "home") as client:
        for dataset in (heart, wine, adult, diabetes):
            name, split = dataset.__name__, dataset(data, Path(scratch))
            client.add(name, *split.train, **split.adding)
            for shards in (1, 4, 20):
                client.train(name, name, arch="trees", shards=shards)
                scores = client.evaluate(name, *split.test, **split.scoring)
                report(name, f"`trees`, {shards} shard{'s' * (shards > 1)}", scores)
            for way, ranks in (("as such", False), ("as ranks", True)):
                scores = peer(client.schema(name).schema_, split, ranks)
                report(name, f"scikit-learn, categories {way}", scores)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
