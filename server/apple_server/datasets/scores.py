"""A version's scores are a stage, so a forget from the model or from the set destroys them."""

from collections.abc import Collection, Iterable

from sqlalchemy import bindparam
from sqlmodel import Session, col, select, update

from apple.api.predictions import Scores
from apple_server.storage.database import among_given
from apple_server.storage.tables import Dataset, Job, Model, Source, Stage, State, Version

KIND = "score"

_MADE_FROM = select(Stage.version_id, Stage.summary, Stage.kind, Stage.state).where(
    among_given(col(Stage.version_id), "versions")
)
_EVALUATION_SOURCE = (
    select(Source.id)
    .where(Source.dataset_id == bindparam("dataset"), col(Source.evaluation))
    .limit(1)
)


def stored_scores(
    session: Session, version_ids: Iterable[int], states: Collection[State] = (State.CLEAN,)
) -> dict[int | None, Scores]:
    stages = session.exec(_MADE_FROM, params={"versions": list(version_ids)})
    return {
        version: Scores.model_validate(summary)
        for version, summary, kind, state in stages
        if kind == KIND and state in states
    }


def headline(scores: Scores) -> float | None:
    """The one figure by which versions are compared. Higher is better."""
    if scores.bits_per_character is not None:
        return -scores.bits_per_character
    return scores.r2 if scores.accuracy is None else scores.accuracy


def outdate_scores(session: Session, dataset: Dataset) -> None:
    """For when the evaluation set has grown: figures from two sets must not stand side by side."""
    dataset.evaluations += 1
    own = update(Stage).where(col(Stage.dataset_id) == dataset.id, col(Stage.kind) == KIND)
    session.exec(own.values(state=State.DESTROYED, key=None, summary=None))
    models = select(Model.id).where(Model.dataset_id == dataset.id)
    held = col(Version.model_id).in_(models), col(Version.baseline).is_not(None)
    session.exec(update(Version).where(*held).values(baseline=None))
    queue_scoring(session, dataset.id)


def has_evaluation_set(session: Session, dataset_id: int) -> bool:
    return session.exec(_EVALUATION_SOURCE, params={"dataset": dataset_id}).first() is not None


def queue_scoring(session: Session, dataset_id: int) -> None:
    queued = select(Job.id).where(
        Job.dataset_id == dataset_id, Job.kind == KIND, Job.status == "queued"
    )
    if has_evaluation_set(session, dataset_id) and not session.exec(queued).first():
        session.add(Job(kind=KIND, dataset_id=dataset_id))
