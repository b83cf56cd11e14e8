"""Predictions and evaluations."""

from typing import Annotated, Any

from pydantic import Field

from apple.api.base import Body
from apple.data.options import ReadOptions
from apple.value import Value


class Rows(Value):
    rows: Annotated[list[dict[str, Any]], Field(min_length=1)]
    """An object per row, by column name. An image is `{"image": nested lists of 0 to 255}`,
    and a text `{"text": "..."}`."""
    options: ReadOptions = ReadOptions()


def _absent(value: object) -> bool:
    return value is None


class Prediction(Body):
    id: str
    """The id column's value, else a document's name, else the row's number from 1."""
    class_: str | None = Field(default=None, alias="class", exclude_if=_absent)
    probabilities: dict[str, float] | None = Field(default=None, exclude_if=_absent)
    value: float | None = Field(default=None, exclude_if=_absent)
    """In regression, in place of the class."""
    perplexity: float | None = Field(default=None, exclude_if=_absent)
    """Of a document, per character."""


class Answer(Body):
    model: str
    version: int
    labels: list[str]
    """Those whose shards answered."""
    degraded: bool
    """The version is revoked and its successor is not there yet: only clean stages answered."""
    notes: list[str]


class Predictions(Answer):
    predictions: list[Prediction]


class Scores(Body):
    """Those of the model's task. One that the rows leave undefined is absent."""

    records: int
    accuracy: float | None = Field(default=None, exclude_if=_absent)
    auroc: float | None = Field(default=None, exclude_if=_absent)
    """With several classes, the mean of each against the rest."""
    log_loss: float | None = Field(default=None, exclude_if=_absent)
    recall: dict[str, float] | None = Field(default=None, exclude_if=_absent)
    rmse: float | None = Field(default=None, exclude_if=_absent)
    r2: float | None = Field(default=None, exclude_if=_absent)
    perplexity: float | None = Field(default=None, exclude_if=_absent)
    """Per character, over all the documents. The end of each counts as a character."""
    bits_per_character: float | None = Field(default=None, exclude_if=_absent)


class Evaluation(Scores, Answer):
    pass
