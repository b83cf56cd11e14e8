"""How shards answer together, and the one file that holds them all."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field

from apple.api.predictions import Prediction
from apple.data import rows as fields
from apple.data.schema import Schema, column_key
from apple.models.architecture import Prompt, Voting, architecture
from apple.models.checkpoint import Checkpoint
from apple.models.documents import surprise
from apple.recipe import Device, Recipe
from apple.value import Value

FILE_FORMAT = 1
METADATA_KEY = "apple"
ROWS_AT_ONCE = 8192
FEW_ROWS = 4
GPU_OUT_OF_REACH = ("out of memory", "busy or unavailable", "in forked subprocess")
"""It is full, it serves one process at a time and another has it, or the parent opened it."""


class Description(Value):
    """What a download or an export says of itself."""

    format: int
    shards: int
    recipe: Recipe
    schema_: Schema = Field(alias="schema")


def joint_digest(digests: Sequence[str]) -> str:
    """Of a label from those of its shards, and of a version from those of its labels."""
    return hashlib.sha256("".join(digests).encode()).hexdigest()


@dataclass(frozen=True)
class Ensemble:
    recipe: Recipe
    schema: Schema
    shards: Sequence[Checkpoint]
    device: Device = "cpu"
    """With `cuda` a large batch goes to a GPU, if there is one and the architecture votes there."""

    @property
    def shares(self) -> list[float]:
        """Each shard's weight in the vote."""
        records = sum(shard.records for shard in self.shards)
        return [shard.records / records for shard in self.shards]

    def predict(self, rows: pa.Table, repeatably: bool = False) -> NDArray[np.float64]:
        """The mean of the shards' answers, each weighted by the records that it has seen.

        The CPU stands in for a GPU that cannot be had, unless the last bits must be repeatable.
        """
        model = architecture(self.recipe, self.schema)
        voters = list(zip(self.shards, self.shares, strict=True))
        answers = []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            examples, mean_NC = model.encode(rows.slice(start, ROWS_AT_ONCE)), None
            if self.device == "cuda" and isinstance(model, Voting):
                try:
                    mean_NC = model.vote(voters, examples)
                except RuntimeError as error:
                    # PyTorch's allocator, its start and the driver each raise a type of their own.
                    if repeatably or not any(cause in str(error) for cause in GPU_OUT_OF_REACH):
                        raise
            each = (model.predict(shard, examples) * share for shard, share in voters)
            answers.append(sum(each) if mean_NC is None else mean_NC)
        return np.concatenate(answers)

    def predictions(self, rows: pa.Table) -> list[Prediction]:
        if self.schema.task == "generate":
            bits_N, characters_N = surprise(rows, self.predict(rows))
            each = zip(rows[fields.ID].to_pylist(), 2 ** (bits_N / characters_N), strict=True)
            return [Prediction(id=row, perplexity=perplexity) for row, perplexity in each]
        answers = zip(rows[fields.ID].to_pylist(), self._promptly(rows).tolist(), strict=True)
        if self.schema.task == "regress":
            return [Prediction(id=row, value=value) for row, (value,) in answers]
        classes = self.schema.classes
        return [
            Prediction(
                id=row,
                class_=classes[chances.index(max(chances))],
                probabilities=dict(zip(classes, chances, strict=True)),
            )
            for row, chances in answers
        ]

    def _promptly(self, rows: pa.Table) -> NDArray[np.float64]:
        """For answers alone. Nothing may be trained on these, since their last bits differ."""
        model = architecture(self.recipe, self.schema)
        if len(rows) > FEW_ROWS or not isinstance(model, Prompt):
            return self.predict(rows)
        examples, voters = model.encode(rows), zip(self.shards, self.shares, strict=True)
        return np.asarray(sum(model.predict_few(one, examples) * share for one, share in voters))

    def to_bytes(self) -> bytes:
        """A safetensors file with nothing of the registry in it, so that the twin's is the same."""
        tensors = {
            f"shards.{index}.{name}": tensor
            for index, shard in enumerate(self.shards)
            for name, tensor in shard.tensors.items()
        }
        return safetensors.numpy.save(tensors, self.metadata())

    def metadata(self) -> dict[str, str]:
        description = Description(
            format=FILE_FORMAT,
            shards=len(self.shards),
            recipe=self.recipe.portable(),
            schema=_plain(self.schema),
        ).model_dump(mode="json", by_alias=True)
        # One entry, since safetensors writes several in no fixed order.
        return {METADATA_KEY: json.dumps(description, sort_keys=True)}


def _plain(schema: Schema) -> Schema:
    """Without what only tells how the first file was saved: order, case and ignored columns."""
    columns = [column.model_copy(update={"name": column.key}) for column in schema.columns]
    roles = ("target", "text_column", "id_column", "subject_column", "source_column")
    names = {role: column_key(name) for role in roles if (name := getattr(schema, role))}
    ordered = tuple(sorted(columns, key=lambda column: column.key))
    return schema.model_copy(update={"columns": ordered, "ignored": (), **names})
