"""Audits. A record's score and a canary's text leave a worker only for the job's memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apple.api.audits import Findings
from apple.audits.formats import Format
from apple.audits.references import train_references
from apple.audits.signals import confidence
from apple.data import rows as fields
from apple.data.schema import Schema
from apple.models.ensemble import Ensemble
from apple.recipe import Device, Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.storage.members import Members, union, within
from apple_server.tasks.answering import scorable
from apple_server.tasks.arrow import Rows, concatenated, conform, gather, known_to, seal_table
from apple_server.tasks.training import read_checkpoint

if TYPE_CHECKING:
    from apple.audits.membership import Lineup


def _nobody() -> Members:
    return union([])


@dataclass(frozen=True)
class Choice:
    members: Members = field(default_factory=_nobody)
    non_members: Members = field(default_factory=_nobody)
    others: Members = field(default_factory=_nobody)
    """Members that are not tried. Reference models train on them too."""
    canaries: dict[str, Members] = field(default_factory=dict)
    """By their format."""

    @property
    def everyone(self) -> Members:
        return union([self.members, self.non_members, self.others, *self.canaries.values()])


@dataclass(frozen=True)
class Evidence:
    recipe: Recipe
    schema: Schema
    parts: Sequence[Rows]
    choice: Choice

    def tables(self, blobs: Blobs, wanted: Members) -> Iterator[pa.Table]:
        holding = (part for part in self.parts if within(part.members, wanted).any())
        return scorable((part.read(blobs, wanted)[0] for part in holding), self.recipe, self.schema)

    def lineup(self, blobs: Blobs) -> "Lineup":
        from apple.audits.membership import Lineup  # late: the server's process needs no SciPy

        choice = self.choice
        tried = union([choice.members, choice.non_members])
        table = gather(blobs, self.parts, tried)
        is_member_N = within(tried, choice.members)[known_to(self.schema, table)]
        rows = next(scorable([table], self.recipe, self.schema), conform(table[:0], self.schema))
        seen = [rows.filter(is_member_N), *self.tables(blobs, choice.others)]
        digests = pa.concat_arrays([one[fields.DIGEST].combine_chunks() for one in seen])
        copied_N = np.asarray(pc.is_in(rows[fields.DIGEST], digests)) & ~is_member_N
        return Lineup(rows, is_member_N, int(copied_N.sum()))


def copy_for_audit(
    blobs: Blobs, writer: str, evidence: Evidence, shards: Sequence[Sealed]
) -> Iterator[tuple[Evidence, list[Sealed]]]:
    """Under new keys, which open nothing else."""
    everyone = evidence.choice.everyone
    rows = Rows(seal_table(blobs, gather(blobs, evidence.parts, everyone), writer), everyone)
    yield replace(evidence, parts=[rows]), [blobs.seal(blobs.open(one), writer) for one in shards]


def ask_references(
    blobs: Blobs, evidence: Evidence, recipe: Recipe, references: Sequence[int], device: Device
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Each one's confidence in each record of the lineup. The models end with the task."""
    lineup = evidence.lineup(blobs)
    if lineup.too_few():
        return
    rows = concatenated([lineup.rows, *evidence.tables(blobs, evidence.choice.others)])
    models = train_references(recipe, evidence.schema, rows, references, device)
    for reference, model in zip(references, models, strict=True):
        yield reference, confidence(model, lineup.rows)


def examine(
    blobs: Blobs,
    evidence: Evidence,
    shards: Sequence[Sealed],
    candidates: int,
    references_RN: NDArray[np.float64] | None = None,
) -> Iterator[Findings]:
    from apple.audits.exposure import cost_under, exposures
    from apple.audits.membership import infer_membership

    checkpoints = [read_checkpoint(blobs, shard) for shard in shards]
    ensemble = Ensemble(evidence.recipe, evidence.schema, checkpoints)
    found = Findings(membership=None, exposures=[], notes=[])
    if len(evidence.choice.members):
        lineup = evidence.lineup(blobs)
        if reason := lineup.too_few():
            found.notes.append(reason)
        else:
            found.membership, found.notes = infer_membership(ensemble, lineup, references_RN)
    else:
        found.notes.append(
            "Membership is not measured: that takes an evaluation set, and members that are not "
            "canaries."
        )
    for format, records in evidence.choice.canaries.items():
        tables = evidence.tables(blobs, records)
        planted = Counter(text for rows in tables for text in rows[fields.TEXT].to_pylist())
        cost = cost_under(ensemble)
        found.exposures.append(exposures(cost, Format.parse(format), planted, candidates))
    if evidence.recipe.epsilon:
        found.notes.append("These figures have no noise, so the model's ε does not cover them.")
    yield found
