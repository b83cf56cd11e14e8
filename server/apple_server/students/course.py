"""Builds a student's stages. Their edges are all that a forget needs to find and destroy them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from sqlmodel import Session, select

from apple.data.schema import Schema
from apple.federation.cohorts import is_cohort
from apple.graph.plan import slice_key
from apple.models.architecture import profile
from apple.recipe import Device, Recipe
from apple.students.stages import LABELS, STUDENT, stage_keys
from apple.students.teaching import Pate
from apple_kernels.settings import KernelSettings
from apple_server.caller import JOINT
from apple_server.errors import ConflictError
from apple_server.graph.builder import Build
from apple_server.graph.stages import Progress, heads, stages_of
from apple_server.jobs.lease import Lease
from apple_server.models.scoring import evaluation_slice
from apple_server.models.versions import recipe_and_schema
from apple_server.privacy.ledger import charge, require_room
from apple_server.privacy.secrets import noise_secret
from apple_server.storage.blobs import Sealed
from apple_server.storage.members import members_of
from apple_server.storage.tables import Job, Stage, StageParent, State, Version
from apple_server.students.costs import unpaid
from apple_server.students.pools import copy_rows, pool_records, read_by
from apple_server.students.tables import Tuition
from apple_server.tasks.teaching import Classroom, Made
from apple_server.tuning.applying import under

STAGES = 2


def teachers_in(session: Session, version: Version) -> list[Stage]:
    """Only a site can have a stage withheld, so these stay clean until they are tainted."""
    stages = stages_of(session, version.id)
    if any(is_cohort(stage.shard) for stage in stages):
        raise ConflictError(
            "These teachers include cohorts of sites, which cannot teach a student. "
            "Distil a model whose records are all in the registry."
        )
    return heads(stages, version.recipe["shards"] == "each")


@dataclass
class Course:
    """All that one student is made from."""

    lease: Lease
    recipe: Recipe
    schema: Schema
    device: Device
    label: str
    teachers: Version
    shards: Sequence[Stage]
    pool_id: int
    records: dict[int, bytes]
    replay: bool = False

    def __post_init__(self) -> None:
        self.device = self.lease.crew.nearest(
            self.device if profile(self.recipe.arch).gpu else "cpu"
        )

    @classmethod
    def of(
        cls, lease: Lease, recipe: Recipe, device: Device, teachers: int, pool: int, label: str
    ) -> Self:
        labels = label.split(JOINT)
        with lease.store.db.read() as session:
            version = session.get_one(Version, teachers)
            schema = recipe_and_schema(session, version)[1]
            shards = [shard for shard in teachers_in(session, version) if shard.label in labels]
            records = pool_records(session, pool, labels)
        return cls(lease, recipe, schema, device, label, version, shards, pool, records)

    @classmethod
    def like(cls, lease: Lease, version: Version, teachers: int) -> Self:
        """On what remains of that version's own records, never on any added since."""
        with lease.store.db.read() as session:
            tuition = session.get_one(Tuition, version.id)
            own = set(read_by(session, tuition).tolist())
        recipe, device = Recipe.model_validate(version.recipe), lease.crew.nearest(version.device)
        course = cls.of(lease, recipe, device, teachers, tuition.pool_id, tuition.label)
        course.records = {number: one for number, one in course.records.items() if number in own}
        return course

    @cached_property
    def keys(self) -> tuple[bytes, bytes]:
        shards = [(shard.key or b"", shard.digest or "") for shard in self.shards]
        pool = slice_key(self.records.values())
        return stage_keys(self.recipe, self.schema, self.label, shards, pool)

    def build(self) -> list[Stage]:
        """The labels and the student, or neither if there is no teacher or nothing to ask."""
        if not (self.shards and self.records):
            return []
        labels = self._stored(self.keys[0], None)
        student = self._stored(self.keys[1], labels.digest) if labels else None
        with self.lease.store.db.read() as session:
            if cost := unpaid(session, self.recipe, labels):
                require_room(session, self.lease.job.dataset_id, [cost])
        with self.lease.commit() as (_, job):
            job.stages_to_do = max(job.stages_to_do, job.stages_done) + [labels, student].count(
                None
            )
        if not labels:
            made = self.ask(device := self._labelling_device)
            with self.lease.commit() as (session, job):
                piece = evaluation_slice(session, self.pool_id, self.records)
                own: dict[str, Any] = {"slice_id": piece.id, "started_from": None, "device": device}
                labels = self._keep(session, job, 0, made, self.shards, own)
        if not student:
            made = self.learn(labels)
            with self.lease.commit() as (session, job):
                own = {"slice_id": None, "started_from": labels.digest, "device": self.device}
                student = self._keep(session, job, 1, made, [labels], own)
        return [labels, student]

    def as_build(self, stages: Sequence[Stage]) -> Build:
        """For publishing. The version holds the student alone, and the labels lie upstream."""
        shards = [Progress((), list(stages[-1:]))]
        return Build(self.lease, self.recipe, self.schema, {}, self.device, None, progress=shards)

    def ask(self, device: Device = "cpu") -> Made:
        """In PATE the shards of one number vote as one: a subject may be under several labels."""
        lease, as_one = self.lease, isinstance(self.recipe.teaching, Pate)
        voters: dict[int, list[Sealed]] = defaultdict(list)
        for shard in self.shards:
            voters[shard.shard if as_one else 0].append(lease.store.sealed(shard.blob_id))
        given = Recipe.model_validate(self.teachers.recipe), [*voters.values()], noise_secret(lease)
        (made,) = lease.run(
            lease.crew.trainers[device], [partial(self._room.label, *given, device)]
        )
        return made

    def learn(self, labels: Stage, replayed: Stage | None = None) -> Made:
        settings = KernelSettings().as_in(replayed.fingerprint) if replayed else KernelSettings()
        task = partial(self._room.learn, self.lease.store.sealed(labels.blob_id), self.device)
        (made,) = self.lease.run(self.lease.crew.trainers[self.device], under(settings, [task]))
        return made

    @property
    def _labelling_device(self) -> Device:
        """PATE asks too few rows for a GPU to gain anything."""
        votes = profile(Recipe.model_validate(self.teachers.recipe).arch).votes
        return self.device if votes and not isinstance(self.recipe.teaching, Pate) else "cpu"

    @cached_property
    def _room(self) -> Classroom:
        lease, writer = self.lease, None if self.replay else self.lease.token
        rows = copy_rows(lease, self.pool_id, members_of(self.records))
        return Classroom(lease.store.blobs, writer, self.recipe, self.schema, rows)

    def _stored(self, key: bytes, started_from: str | None) -> Stage | None:
        with self.lease.store.db.read() as session:
            found = session.exec(select(Stage).where(Stage.key == key)).all()
        return next(
            (s for s in found if (s.state, s.started_from) == (State.CLEAN, started_from)), None
        )

    def _keep(
        self,
        session: Session,
        job: Job,
        position: int,
        made: Made,
        parents: Sequence[Stage],
        own: dict[str, Any],
    ) -> Stage:
        assert made.blob
        self.lease.store.keep(session, [made.blob])
        job.stages_done += 1
        stage = Stage(
            dataset_id=job.dataset_id,
            job_id=job.id,
            kind=(LABELS, STUDENT)[position],
            key=self.keys[position],
            label=self.label,
            shard=0,
            position=position,
            seen=len(self.records),
            blob_id=made.blob.id,
            digest=made.digest,
            loss=made.loss,
            summary=made.figures,
            backend=made.backend.name,
            fingerprint=made.backend.fingerprint,
            seconds=made.seconds,
            **own,
        )
        session.add(stage)
        session.flush()
        session.add_all(StageParent(stage_id=stage.id, parent_id=parent.id) for parent in parents)
        return stage

    def record(self, session: Session, job: Job, version: Version, stages: Sequence[Stage]) -> None:
        """In the transaction that publishes the version."""
        if stages and (cost := unpaid(session, self.recipe, stages[0])):
            charge(session, job, job.dataset_id, version, cost)
        version.parts = {label: part | {"stages": STAGES} for label, part in version.parts.items()}
        session.add(
            Tuition(
                version_id=version.id,
                teachers_id=self.teachers.id,
                pool_id=self.pool_id,
                label=self.label,
                labels_id=stages[0].id if stages else None,
            )
        )
