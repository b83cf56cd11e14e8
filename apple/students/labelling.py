"""The first stage of a student: what its teachers say about the pool."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apple import repeatable
from apple.data.schema import Schema
from apple.models.architecture import Backend, architecture
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.dense import voting
from apple.models.ensemble import Ensemble
from apple.privacy.noise import Noise
from apple.recipe import Device, Recipe
from apple.streams import Stream
from apple.students.analysis import dependent_epsilon
from apple.students.gnmax import confident_gnmax
from apple.students.neighbours import Neighbourhood
from apple.students.pool import digest_of
from apple.students.stages import labelling_settings
from apple.students.teaching import Pate

PROCEDURE = 1
"""Goes up with any change that changes the labels."""
ANSWERS, ROWS, CLASSES = "answers", "rows", "classes"


@dataclass(frozen=True)
class Labelled:
    labels: Checkpoint
    """`answers` for every row, or `rows` and their `classes`. Never the votes."""
    figures: dict[str, float]


def labelling_backend(device: Device = "cpu") -> Backend:
    """The CPU has a part on either device: it encodes the rows, and answers small batches."""
    parts = [*repeatable.fingerprint("cpu"), f"labels {PROCEDURE}"]
    return Backend("labels", "; ".join(parts + (voting.fingerprint() if device == "cuda" else [])))


def by_distillation(teachers: Ensemble, rows: pa.Table) -> Labelled:
    with repeatable.deterministic():
        answers_NC = teachers.predict(rows, repeatably=True)
    return Labelled(Checkpoint({RECORDS: np.array([len(rows)]), ANSWERS: answers_NC}), {})


def by_pate(
    teachers: Recipe,
    voters: Iterable[Sequence[Checkpoint]],
    recipe: Recipe,
    schema: Schema,
    rows: pa.Table,
    secret: bytes,
) -> Labelled:
    """A voter is the shards that one subject can reach. Each has one vote, whatever its size."""
    pate = recipe.teaching
    assert isinstance(pate, Pate)
    shape = Neighbourhood.of(rows, recipe, schema)
    queries_Q = shape.typical(pate.queries, Stream("queries", recipe.seed))
    votes_QC, digests = _tally(teachers, schema, voters, rows.take(queries_Q))
    # By content and not by the stage's key, which names sources and occurrences that the twin may
    # not share. Whatever can change a vote is in it, so no noise is ever used on two tallies.
    inputs = labelling_settings(recipe), digests, digest_of(rows), labelling_backend()
    name = hashlib.sha256(repr(inputs).encode() + votes_QC.tobytes()).digest()
    answers = confident_gnmax(votes_QC, pate, Noise(secret, name, "gnmax"))
    unsanitised = dependent_epsilon(pate, votes_QC[: answers.asked], votes_QC[answers.queries_A])
    tensors = {ROWS: queries_Q[answers.queries_A], CLASSES: answers.classes_A.astype(np.int64)}
    figures = {"asked": answers.asked, "answered": len(answers.queries_A), "epsilon": unsanitised}
    return Labelled(Checkpoint({RECORDS: np.array([len(rows)]), **tensors}), figures)


def _tally(
    teachers: Recipe, schema: Schema, voters: Iterable[Sequence[Checkpoint]], queries: pa.Table
) -> tuple[NDArray[np.int64], list[str]]:
    """With the digests of all who voted."""
    votes_QC, digests = np.zeros((len(queries), len(schema.classes)), np.int64), []
    with repeatable.deterministic():
        model = architecture(teachers, schema)
        examples = model.encode(queries)
        for shards in voters:
            chances_QC = np.sum([model.predict(shard, examples) for shard in shards], 0)
            votes_QC[np.arange(len(queries)), chances_QC.argmax(1)] += 1
            digests += [shard.digest() for shard in shards]
    return votes_QC, sorted(digests)
