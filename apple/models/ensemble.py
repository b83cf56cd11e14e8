"""How shards answer together, and the one file that holds them all."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.typing import NDArray

from apple.data.schema import Schema, column_key
from apple.models.architecture import architecture
from apple.models.checkpoint import Checkpoint
from apple.recipe import Recipe

FILE_FORMAT = 1
ROWS_AT_ONCE = 8192


def joint_digest(digests: Sequence[str]) -> str:
    """Of a label from those of its shards, and of a version from those of its labels."""
    return hashlib.sha256("".join(digests).encode()).hexdigest()


@dataclass(frozen=True)
class Ensemble:
    recipe: Recipe
    schema: Schema
    shards: Sequence[Checkpoint]

    def predict(self, rows: pa.Table) -> NDArray[np.float64]:
        """The mean of the shards' answers, each weighted by the records that it has seen."""
        model = architecture(self.recipe, self.schema)
        records = sum(shard.records for shard in self.shards)
        answers = []
        for start in range(0, len(rows), ROWS_AT_ONCE):
            examples = model.encode(rows.slice(start, ROWS_AT_ONCE))
            answers.append(
                sum(model.predict(s, examples) * (s.records / records) for s in self.shards)
            )
        return np.concatenate(answers)

    def to_bytes(self) -> bytes:
        """A safetensors file with nothing of the registry in it, so that the twin's is the same."""
        tensors = {
            f"shards.{index}.{name}": tensor
            for index, shard in enumerate(self.shards)
            for name, tensor in shard.tensors.items()
        }
        description = {
            "format": FILE_FORMAT,
            "shards": len(self.shards),
            "recipe": self.recipe.model_dump(mode="json"),
            "schema": _plain(self.schema).model_dump(mode="json"),
        }
        # One entry, since safetensors writes several in no fixed order.
        return safetensors.numpy.save(tensors, {"apple": json.dumps(description, sort_keys=True)})


def _plain(schema: Schema) -> Schema:
    """Without what only tells how the first file was saved: order, case and ignored columns."""
    columns = [column.model_copy(update={"name": column.key}) for column in schema.columns]
    roles = ("target", "id_column", "subject_column", "source_column")
    names = {role: column_key(name) for role in roles if (name := getattr(schema, role))}
    ordered = tuple(sorted(columns, key=lambda column: column.key))
    return schema.model_copy(update={"columns": ordered, "ignored": (), **names})
