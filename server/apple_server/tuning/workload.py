"""What a forget has to do, with the time that each piece of it took before."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlmodel import Session, col, func, select

from apple.data.schema import Schema
from apple.federation.cohorts import is_cohort
from apple.graph.plan import Shard
from apple.models.architecture import profile
from apple.models.residence import is_resident, resident_bytes
from apple.recipe import Recipe
from apple_server.datasets.records import blocks_holding
from apple_server.datasets.scores import KIND as SCORES
from apple_server.graph.stages import Progress, stages_of
from apple_server.models.versions import recipe_and_schema
from apple_server.storage.members import Members, unpack
from apple_server.storage.tables import Job, Stage, Version, VersionStage

ID_CELLS = 4
"""A row's ids and digest, counted as so many columns."""
TEXT_CELLS = 20
PEERS = 8
"""The most stages of other shards that have a say in the time of one."""
FEW_SHARDS = 64
"""Among more, one stage's time matters little, and peers would only slow the dry run."""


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
    peers: Sequence["Step"] = ()
    """The stages at its place in like shards, each with the share of its work that this one is."""


@dataclass(frozen=True)
class Keeping:
    """What a device's workers can keep between tasks."""

    room: int = 0
    """Of each, in bytes."""
    workers: int = 1

    def chance(self, recipe: Recipe, schema: Schema, records: int, of_version: int) -> float:
        """That the worker which gets a shard has its slices. Any of them may get it."""
        if not is_resident(recipe, schema, records, self.room):
            return 0
        return min(1 / self.workers, self.room / (resident_bytes(recipe, schema, of_version) or 1))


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
    loaded_cells: list[float] = field(default_factory=list)
    """Of each chain."""
    cut_cells: list[int] = field(default_factory=list)
    """Of each slice that changes."""
    amendments: list[Amendment] = field(default_factory=list)
    in_turn: float = 0
    """The seconds of what is simply done again: scoring, a student, rounds at the sites."""
    loaded_columns: list[float] = field(default_factory=list)
    """Of each chain. A resident shard is encoded slice by slice, and any other at once."""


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

    def add_successor(
        self,
        session: Session,
        version: Version,
        shards: Sequence[Progress],
        keepings: Mapping[str, Keeping] | None = None,
    ) -> None:
        """`keepings` are by device."""
        recipe, schema = recipe_and_schema(session, version)
        stages = stages_of(session, version.id)
        before: dict[Shard, list[Stage]] = defaultdict(list)
        for stage in stages:
            before[Shard(stage.label, stage.shard)].append(stage)
        device = version.device if profile(recipe.arch).gpu else "cpu"
        successor = Successor(recipe.arch, device, stages[-1].backend if stages else "")
        history, rounds = _History(session, recipe, stages), [0.0]
        keeping = (keepings or {}).get(device, Keeping())
        records = sum(own[-1].seen for own in before.values())
        unfinished = [shard for shard in shards if shard.missing]
        peers = PEERS if len(unfinished) <= FEW_SHARDS else 0
        for shard in unfinished:
            own, rows = before[shard.chain[0].shard], shard.chain[-1].seen
            if not own:
                raise UnknownTimeError
            if is_cohort(own[0].shard):
                rounds.append(sum(stage.seconds for stage in own[-len(shard.missing) :]))
            elif profile(recipe.arch).additive:
                successor.amendments.append(history.amendment(version, own[-1], rows))
            else:
                successor.chains.append(list(history.steps(own, shard, peers)))
                changed = _changed_slices(own, shard)
                kept = keeping.chance(recipe.of_shard(own[0].shard), schema, rows, records)
                loaded = rows - kept * (rows - sum(changed))
                successor.loaded_cells.append(loaded * self.row_cells)
                encodings = len(own) - kept * (len(own) - len(changed)) if kept else 1
                successor.loaded_columns.append(encodings * max(len(schema.columns), 1))
                successor.cut_cells += [n * self.row_cells for n in changed]
        scored = select(Stage.seconds).filter_by(version_id=version.id, kind=SCORES)
        successor.in_turn = max(rounds) + max(session.exec(scored), default=0)
        self.successors.append(successor)


def _changed_slices(before: Sequence[Stage], shard: Progress) -> list[int]:
    starts = [0, *(stage.seen for stage in before)]
    held = {one.position: one.seen - start for one, start in zip(before, starts, strict=False)}
    pieces = [stage.slice for stage in shard.missing if stage.slice]
    return [piece.records for piece in pieces if piece.records != held.get(piece.position)]


class _History:
    """The jobs that built a version's stages. Destroyed stages keep their seconds and rows."""

    def __init__(self, session: Session, recipe: Recipe, stages: Sequence[Stage]) -> None:
        self._session, self._recipe = session, recipe
        self._launches: dict[tuple[int, float], list[int]] = defaultdict(list)
        self._chains: dict[int, dict[Shard, list[Stage]]] = defaultdict(lambda: defaultdict(list))
        jobs = {stage.job_id for stage in stages}
        built = select(Stage).where(col(Stage.job_id).in_(jobs), Stage.kind == "checkpoint")
        for stage in session.exec(built.order_by(col(Stage.id))):
            self._launches[stage.job_id, stage.seconds].append(stage.seen)
            self._chains[stage.job_id][Shard(stage.label, stage.shard)].append(stage)
        self._alike: dict[tuple[str, int], list[Stage]] = defaultdict(list)
        """By label and position, the newest first."""
        for stage in sorted(filter(self._is_typical, stages), key=lambda stage: -stage.id):
            self._alike[stage.label, stage.position].append(stage)

    def steps(self, before: Sequence[Stage], shard: Progress, most: int) -> Iterator[Step]:
        """Each with at `most` so many peers."""
        for stage in shard.missing:
            old = min(before, key=lambda old: abs(old.position - stage.position))
            alike = self._alike[old.label, old.position] if self._is_typical(old) else []
            peers = (one for one in alike[:most] if one is not old and one.backend == old.backend)
            own, *others = (self._again(one, stage.seen, len(before)) for one in (old, *peers))
            yield replace(own, peers=others)

    def _is_typical(self, stage: Stage) -> bool:
        """Shards that a hash fills with records or subjects are alike, unless they are reshaped."""
        recipe = self._recipe
        is_drawn = recipe.place_by != "source" and not recipe.slice_by and stage.shard >= 0
        return is_drawn and stage.kind == "checkpoint" and not recipe.segments

    def _again(self, old: Stage, seen: int, slices: int) -> Step:
        """That stage, with so many records."""
        recipe = self._recipe
        least = recipe.min_steps * recipe.batch_size * (old.position + 1) / slices
        work, former = (max(recipe.epochs * n, n, least, 1) for n in (seen, old.seen))
        step = replace(self._step(old), left=1 if recipe.epsilon else work / former)
        first, *later = self._chains[old.job_id][Shard(old.label, old.shard)]
        if first.id != old.id:
            return step
        # By hash, no stage is more work than the next.
        bound = self._step(later[0]) if later and not recipe.slice_by else None
        return replace(step, first=True, bound=bound)

    def _step(self, old: Stage) -> Step:
        launch = self._launches[old.job_id, old.seconds]
        return Step(old.seconds, old.seen, launch, len(self._chains[old.job_id]))

    def amendment(self, version: Version, old: Stage, rows: int) -> Amendment:
        if not old.summary:
            raise UnknownTimeError
        solving = min(old.summary["solving_seconds"], self._quickest(version, old))
        # A training may have added to sums, so the slowest is the one that read every row.
        trainings = select(Job.id).filter_by(model_id=version.model_id, kind="train")
        own = col(Stage.job_id).in_(trainings), Stage.backend == old.backend, Stage.seen > 0
        rates = select(func.max((col(Stage.seconds) - solving) / col(Stage.seen))).where(*own)
        row_seconds = max(self._session.exec(rates).one() or 0, 0)
        changed, shards = min(old.seen - rows, rows), len(self._chains[old.job_id])
        return Amendment(solving, row_seconds, changed, old.summary["sums"], shards)

    def _quickest(self, version: Version, old: Stage) -> float:
        """Of this shard's stage and the one before. A solving that took longer was held up."""
        numbers = [version.number, version.predecessor or version.number]
        theirs = Version.model_id == version.model_id, col(Version.number).in_(numbers)
        own = Stage.label == old.label, Stage.shard == old.shard, Stage.kind == old.kind
        stages = select(func.min(Stage.seconds)).join(VersionStage)
        stages = stages.join(Version, col(Version.id) == VersionStage.version_id)
        return self._session.exec(stages.where(*theirs, *own)).one()
