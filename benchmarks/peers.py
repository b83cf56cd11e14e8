"""What scikit-learn makes of all the rows at once."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.svm import LinearSVC

from apple.api.predictions import Scores
from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.data.rows import feature
from apple.data.schema import Schema
from apple.models.features import targets
from apple.models.scores import score_classes, score_values
from benchmarks.public_data import Split


def boosting(schema: Schema, split: Split, ranks: bool) -> Scores:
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


def tf_idf(split: Split) -> Scores:
    """A linear SVM on words, with its defaults. It has no probabilities."""
    (known, texts), (truth, asked) = (
        zip(*(line.split("\t", 1) for line in path.read_text().rstrip().split("\n")), strict=True)
        for (path,) in (split.train, split.test)
    )
    model = make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0)).fit(texts, known)
    return Scores(records=len(truth), accuracy=model.score(asked, truth))
