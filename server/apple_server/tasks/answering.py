"""Predictions and scores for whole files and for the evaluation set, and samples."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple.api.predictions import Prediction, Scores
from apple.api.samples import Sample, Sampling
from apple.backbones.features import from_any_device
from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.data.schema import Schema
from apple.errors import DataError
from apple.models import features
from apple.models.documents import surprise
from apple.models.ensemble import Ensemble
from apple.models.sampling import sample
from apple.models.scores import score_classes, score_documents, score_values
from apple.recipe import Device, Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members
from apple_server.tasks.arrow import Rows, conform, known_to
from apple_server.tasks.training import read_checkpoint


def predict_files(
    ensemble: Ensemble, files: Sequence[File], options: ReadOptions
) -> Iterator[tuple[list[Prediction], list[str]]]:
    notes: list[str] = []
    tables = read_records(files, ensemble.schema, options, purpose="predict", note=notes.append)
    yield [one for rows in filter(len, tables) for one in ensemble.predictions(rows)], notes


def evaluate_files(
    ensemble: Ensemble, files: Sequence[File], options: ReadOptions
) -> Iterator[tuple[Scores, list[str]]]:
    notes: list[str] = []
    tables = read_records(files, ensemble.schema, options, purpose="evaluate", note=notes.append)
    if not (scores := score_rows(ensemble, tables)):
        raise DataError("The files hold no row to score.")
    yield scores, notes


def write_sample(ensemble: Ensemble, asked: Sampling) -> Iterator[Sample]:
    yield sample(ensemble, asked)


def evaluate_stored(
    blobs: Blobs,
    recipe: Recipe,
    schema: Schema,
    shards: Sequence[Sealed],
    blocks: Sequence[Rows],
    members: Members,
    device: Device = "cpu",
) -> Iterator[Scores | None]:
    ensemble = Ensemble(recipe, schema, [read_checkpoint(blobs, shard) for shard in shards], device)
    yield score_rows(ensemble, (block.read(blobs, members)[0] for block in blocks))


def score_rows(ensemble: Ensemble, tables: Iterable[pa.Table]) -> Scores | None:
    """Over the rows whose class the model's schema has. None if there is no such row."""
    fitting = scorable(tables, ensemble.recipe, ensemble.schema)
    return score_answers(((rows, ensemble.predict(rows)) for rows in fitting), ensemble.schema)


def scorable(tables: Iterable[pa.Table], recipe: Recipe, schema: Schema) -> Iterator[pa.Table]:
    fitting = (conform(table.filter(known_to(schema, table)), schema) for table in tables)
    return (from_any_device(table, recipe, schema) for table in filter(len, fitting))


def score_answers(
    answered: Iterable[tuple[pa.Table, NDArray[np.float64]]], schema: Schema
) -> Scores | None:
    if schema.task == "generate":
        parts = [surprise(rows, answers) for rows, answers in answered]
        return score_documents(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    pairs = [(answers, features.targets(rows, schema)) for rows, answers in answered]
    if not pairs:
        return None
    answers_NC, truth_N = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
    if schema.task == "regress":
        return score_values(answers_NC.ravel(), truth_N)
    return score_classes(answers_NC, truth_N, schema.classes)
