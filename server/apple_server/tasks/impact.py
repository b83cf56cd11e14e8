"""Scoring many variants of one ensemble, which differ from it in a few shards each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from apple.api.predictions import Scores
from apple.data.schema import Schema
from apple.models.architecture import architecture
from apple.recipe import Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members
from apple_server.tasks.answering import scorable, score_answers
from apple_server.tasks.arrow import Rows
from apple_server.tasks.training import read_checkpoint


@dataclass(frozen=True)
class Variant:
    dropped: Sequence[Sealed] = ()
    added: Sequence[Sealed] = ()


def score_variants(
    blobs: Blobs,
    recipe: Recipe,
    schema: Schema,
    blocks: Sequence[Rows],
    members: Members,
    shards: Sequence[Sealed],
    variants: Sequence[Variant],
) -> Iterator[Scores | None]:
    """The vote is a weighted sum, so a variant asks only the shards that it differs in.

    None for a variant with no shard, or if no row can be scored.
    """
    model = architecture(recipe, schema)
    tables = list(scorable((block.read(blobs, members)[0] for block in blocks), recipe, schema))
    encoded = [model.encode(table) for table in tables]

    def vote(voters: Sequence[Sealed]) -> tuple[list[NDArray[np.float64]], int]:
        sums, records = [np.zeros(1)] * len(tables), 0
        for shard in (read_checkpoint(blobs, voter) for voter in voters):
            answers = (model.predict(shard, examples) for examples in encoded)
            sums = [so_far + shard.records * one for so_far, one in zip(sums, answers, strict=True)]
            records += shard.records
        return sums, records

    whole, everyone = vote(shards)
    for variant in variants:
        (dropped, gone), (added, come) = vote(variant.dropped), vote(variant.added)
        records = everyone - gone + come
        parts = zip(tables, whole, dropped, added, strict=True)
        means = ((rows, (total - less + more) / records) for rows, total, less, more in parts)
        yield score_answers(means, schema) if records else None
