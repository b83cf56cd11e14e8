"""Replaying a student from its teachers as they are stored, and from what remains of its pool."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from apple.api.jobs import Finding, Verification
from apple_server.graph.stages import heads, stages_of
from apple_server.jobs.lease import Lease
from apple_server.models import verification
from apple_server.models.versions import require_ready
from apple_server.storage.tables import Model, Stage, StageParent, Version
from apple_server.students.course import Course
from apple_server.students.tables import Tuition, is_student
from apple_server.tasks.training import read_checkpoint


def verify(lease: Lease) -> None:
    """The job that replays a version, of a student or of any other model."""
    store = lease.store
    with store.db.read() as session:
        version = session.get_one(Version, lease.job.parameters["version_id"])
    if not is_student(version):
        verification.verify(lease)
        return
    with store.db.read() as session:
        model, tuition = (
            session.get_one(Model, version.model_id),
            session.get_one(Tuition, version.id),
        )
        require_ready(session, model, version)
        labels = [session.get_one(Stage, tuition.labels_id)] if tuition.labels_id else []
        stages = [*labels, *stages_of(session, version.id)]
        course = Course.like(lease, version, tuition.teachers_id)
        course.replay = True
        course.shards = heads(
            _parents(session, tuition), course.teachers.recipe["shards"] == "each"
        )

    wrong, foreign = [], []
    for stage, key in zip(stages, course.keys, strict=False):
        place = {"label": stage.label, "shard": stage.shard, "slice": stage.position}
        if stage.key != key:
            reason = "its key does not follow from the teachers and the remaining records"
        elif read_checkpoint(store.blobs, store.sealed(stage.blob_id)).digest() != stage.digest:
            reason = "its stored tensors do not have its digest"
        else:
            device = lease.crew.nearest(stage.device)
            made = course.learn(stages[0], stage) if stage.position else course.ask(device)
            if made.backend.fingerprint != stage.fingerprint:
                reason = f"built on another fingerprint: {stage.fingerprint}"
                foreign.append(Finding.model_validate(place | {"reason": reason}))
                continue
            if made.digest == stage.digest:
                continue
            reason = "the replay gave other bits"
        wrong.append(Finding.model_validate(place | {"reason": reason}))

    with lease.finish() as (_, job):
        job.stages_done = job.stages_to_do = len(stages)
        job.result = Verification(
            model=model.name,
            version=version.number,
            verified=not (wrong or foreign),
            stages_total=len(stages),
            stages_matched=len(stages) - len(wrong) - len(foreign),
            mismatched=wrong,
            not_comparable=foreign,
        ).model_dump(mode="json")


def _parents(session: Session, tuition: Tuition) -> Sequence[Stage]:
    parents = select(StageParent.parent_id).where(StageParent.stage_id == tuition.labels_id)
    return session.exec(select(Stage).where(col(Stage.id).in_(parents))).all()
