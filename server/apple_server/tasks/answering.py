"""Predictions and scores for whole files."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from apple.api.predictions import Prediction, Scores
from apple.data import rows as fields
from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.models import features
from apple.models.ensemble import Ensemble
from apple.models.scores import score_classes, score_values


def predictions_for(ensemble: Ensemble, rows: pa.Table) -> list[Prediction]:
    answers = zip(rows[fields.ID].to_pylist(), ensemble.predict(rows).tolist(), strict=True)
    if ensemble.schema.task == "regress":
        return [Prediction(id=row, value=value) for row, (value,) in answers]
    classes = ensemble.schema.classes
    return [
        Prediction(
            id=row,
            class_=classes[chances.index(max(chances))],
            probabilities=dict(zip(classes, chances, strict=True)),
        )
        for row, chances in answers
    ]


def predict_files(
    ensemble: Ensemble, files: Sequence[File], options: ReadOptions
) -> Iterator[tuple[list[Prediction], list[str]]]:
    notes: list[str] = []
    tables = read_records(files, ensemble.schema, options, purpose="predict", note=notes.append)
    yield [one for rows in filter(len, tables) for one in predictions_for(ensemble, rows)], notes


def evaluate_files(
    ensemble: Ensemble, files: Sequence[File], options: ReadOptions
) -> Iterator[tuple[Scores, list[str]]]:
    notes: list[str] = []
    schema = ensemble.schema
    tables = read_records(files, schema, options, purpose="evaluate", note=notes.append)
    pairs = [(ensemble.predict(t), features.targets(t, schema)) for t in filter(len, tables)]
    answers_NC, truth_N = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    if schema.task == "regress":
        yield score_values(answers_NC.ravel(), truth_N), notes
    else:
        yield score_classes(answers_NC, truth_N, schema.classes), notes
