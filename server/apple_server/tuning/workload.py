"""What a forget has to do, with the time that each piece of it took before."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from sqlmodel import Session, col, func, select

from apple.data.schema import Schema
from apple.federation.cohorts import is_cohort
from apple.graph.plan import Shard
from apple.models.architecture import profile
from apple.recipe import Recipe
from apple_server.datasets.records import blocks_holding
from apple_server.datasets.scores import KIND as SCORES
from apple_server.graph.stages import Progress, stages_of
from apple_server.models.versions import recipe_and_schema
from apple_server.storage.members import Members, unpack
from apple_server.storage.tables import Job, Stage, Version

ID_CELLS = 4
"""A row's ids and digest, counted as so many columns."""
TEXT_CELLS = 20


class UnknownTimeError(Exception):
    """Nothing that was recorded says how long a piece takes."""


@dataclass(frozen=True)
class Step:
    """A stage to train again, and how its predecessor was trained."""

    seconds: float
    seen: int
    launch: Sequence[int]
    """The rows of each stage that those seconds covered, its own among them."""
    shards: int
    """How many that job trained."""
    left: float = 1
    """The share of its work that remains."""
    first: bool = False
    """It began a task, so its seconds hold the setting up, and perhaps a compilation."""
    bound: "Step | None" = None
    """For such a one, a step of that task that was no less work."""


@dataclass(frozen=True)
class Amendment:
    """An additive stage to make by subtracting."""

    solving: float
    row_seconds: float
    """Of a full build, on all the threads that it had."""
    rows: int
    sums: int
    shards: int


@dataclass
class Successor:
    arch: str
    device: str
    backend: str = ""
    chains: list[list[Step]] = field(default_factory=list)
    loaded_cells: list[int] = field(default_factory=list)
    """Of each chain."""
    cut_cells: list[int] = field(default_factory=list)
    """Of each slice that changes."""
    amendments: list[Amendment] = field(default_factory=list)
    in_turn: float = 0
    """The seconds of what is simply done again: scoring, a student, rounds at the sites."""


@dataclass
class Workload:
    """Of one dataset."""

    kind: str
    records: int
    block_rows: list[int]
    row_cells: int
    successors: list[Successor] = field(default_factory=list)

    @classmethod
    def of(cls, session: Session, dataset_id: int, schema: Schema, records: Members) -> "Workload":
        blocks = blocks_holding(session, dataset_id, records)
        cells = ID_CELLS + len(schema.columns) + TEXT_CELLS * (schema.kind == "text")
        if schema.image_shape:
            cells = math.prod(schema.image_shape)
        kind = "image" if schema.kind == "image" else "table"
        return cls(kind, len(records), [len(unpack(block.members)) for block in blocks], cells)

    def add_student(self, session: Session, version: Version) -> None:
        seconds = sum(stage.seconds for stage in stages_of(session, version.id))
        self.successors.append(Successor("student", version.device, in_turn=seconds))

    def add_successor(self, session: Session, version: Version, shards: Sequence[Progress]) -> None:
        recipe, _ = recipe_and_schema(session, version)
        stages = stages_of(session, version.id)
        before: dict[Shard, list[Stage]] = defaultdict(list)
        for stage in stages:
            before[Shard(stage.label, stage.shard)].append(stage)
        device = version.device if profile(recipe.arch).gpu else "cpu"
        successor = Successor(recipe.arch, device, stages[-1].backend if stages else "")
        history, rounds = _History(session, stages), [0.0]
        for shard in (shard for shard in shards if shard.missing):
            own, rows = before[shard.chain[0].shard], shard.chain[-1].seen
            if not own:
                raise UnknownTimeError
            if is_cohort(own[0].shard):
                rounds.append(sum(stage.seconds for stage in own[-len(shard.missing) :]))
            elif profile(recipe.arch).additive:
                successor.amendments.append(history.amendment(version, own[-1], rows))
            else:
                successor.chains.append(list(history.steps(recipe, own, shard)))
                changed = _changed_slices(own, shard)
                loaded = sum(changed) if _is_resident(recipe, device) else rows
                successor.loaded_cells.append(loaded * self.row_cells)
                successor.cut_cells += [n * self.row_cells for n in changed]
        scored = select(Stage.seconds).filter_by(version_id=version.id, kind=SCORES)
        successor.in_turn = max(rounds) + max(session.exec(scored), default=0)
        self.successors.append(successor)


def _is_resident(recipe: Recipe, device: str) -> bool:
    """Whether the worker has the unchanged slices. On the CPU they are seldom with the same one."""
    is_plain = not (recipe.sparsity or recipe.backbone or recipe.epsilon)
    return device == "cuda" and recipe.arch in ("mlp", "linear") and is_plain


def _changed_slices(before: Sequence[Stage], shard: Progress) -> list[int]:
    starts = [0, *(stage.seen for stage in before)]
    held = {one.position: one.seen - start for one, start in zip(before, starts, strict=False)}
    pieces = [stage.slice for stage in shard.missing if stage.slice]
    return [piece.records for piece in pieces if piece.records != held.get(piece.position)]


class _History:
    """The jobs that built a version's stages. Destroyed stages keep their seconds and rows."""

    def __init__(self, session: Session, stages: Sequence[Stage]) -> None:
        self._session = session
        self._launches: dict[tuple[int, float], list[int]] = defaultdict(list)
        self._chains: dict[int, dict[Shard, list[Stage]]] = defaultdict(lambda: defaultdict(list))
        jobs = {stage.job_id for stage in stages}
        built = select(Stage).where(col(Stage.job_id).in_(jobs), Stage.kind == "checkpoint")
        for stage in session.exec(built.order_by(col(Stage.id))):
            self._launches[stage.job_id, stage.seconds].append(stage.seen)
            self._chains[stage.job_id][Shard(stage.label, stage.shard)].append(stage)

    def steps(self, recipe: Recipe, before: Sequence[Stage], shard: Progress) -> Iterator[Step]:
        for stage in shard.missing:
            old = min(before, key=lambda old: abs(old.position - stage.position))
            least = recipe.min_steps * recipe.batch_size * (old.position + 1) / len(before)
            work, former = (max(recipe.epochs * n, n, least, 1) for n in (stage.seen, old.seen))
            step = replace(self._step(old), left=1 if recipe.epsilon else work / former)
            first, *later = self._chains[old.job_id][stage.shard]
            if first.id == old.id:
                # By hash, no stage is more work than the next.
                bound = self._step(later[0]) if later and not recipe.slice_by else None
                step = replace(step, first=True, bound=bound)
            yield step

    def _step(self, old: Stage) -> Step:
        launch = self._launches[old.job_id, old.seconds]
        return Step(old.seconds, old.seen, launch, len(self._chains[old.job_id]))

    def amendment(self, version: Version, old: Stage, rows: int) -> Amendment:
        if not old.summary:
            raise UnknownTimeError
        solving = old.summary["solving_seconds"]
        # A training may have added to sums, so the slowest is the one that read every row.
        trainings = select(Job.id).filter_by(model_id=version.model_id, kind="train")
        own = col(Stage.job_id).in_(trainings), Stage.backend == old.backend, Stage.seen > 0
        rates = select(func.max((col(Stage.seconds) - solving) / col(Stage.seen))).where(*own)
        row_seconds = max(self._session.exec(rates).one() or 0, 0)
        changed, shards = min(old.seen - rows, rows), len(self._chains[old.job_id])
        return Amendment(solving, row_seconds, changed, old.summary["sums"], shards)
