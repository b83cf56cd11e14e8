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
from apple.data.schema import Schema
from apple.models.features import targets
from apple.models.scores import score_classes, score_values
from apple.models.trees.cells import categorical, cells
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


def peer(schema: Schema, split: Split) -> Scores:
    """With its defaults. It takes 255 categories a column, so the rarer ones become one."""

    def read(paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        files = [File(path.name, partial(path.open, "rb")) for path in paths]
        options = ReadOptions(**split.scoring) if paths == split.test else training
        rows = pa.concat_tables(read_records(files, schema, options, purpose="evaluate"))
        return cells(rows, schema), targets(rows, schema)

    training = ReadOptions(columns=split.adding.get("columns"))
    (train_ND, known_N), (test_MD, truth_M) = read(split.train), read(split.test)
    if any(kinds := categorical(schema)):
        coder = OrdinalEncoder(
            max_categories=255, handle_unknown="use_encoded_value", unknown_value=np.nan
        )
        train_ND[:, kinds] = coder.fit_transform(train_ND[:, kinds])
        test_MD[:, kinds] = coder.transform(test_MD[:, kinds])
    if schema.task == "regress":
        model = HistGradientBoostingRegressor(categorical_features=kinds, random_state=0)
        return score_values(model.fit(train_ND, known_N).predict(test_MD), truth_M)
    model = HistGradientBoostingClassifier(categorical_features=kinds, random_state=0)
    chances_MC = model.fit(train_ND, known_N).predict_proba(test_MD)
    return score_classes(chances_MC, truth_M, schema.classes)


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
            report(name, "scikit-learn", peer(client.schema(name).schema_, split))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
