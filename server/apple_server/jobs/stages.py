"""What a job has built, for whoever watches it."""

from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from apple.api import models as api
from apple.students.stages import STUDENT
from apple_server.storage.tables import Job, Stage, State

TRAINED = "checkpoint", "round", STUDENT


def built_by(job: Job) -> SelectOfScalar[Stage]:
    return select(Stage).where(Stage.job_id == job.id, col(Stage.kind).in_(TRAINED))


def describe_stage(_: Session, stage: Stage) -> api.Stage:
    """From a forget's acceptance on, nothing that a tainted stage computed is told."""
    figures = {} if stage.state == State.CLEAN else {"digest": None, "loss": None}
    place = {"slice": stage.position, "records": stage.seen}
    told = stage.model_dump(include=set(api.Stage.model_fields))
    return api.Stage.model_validate(told | place | figures)
