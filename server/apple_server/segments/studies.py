"""What impact and plans share: a version, the evaluation set, and findings that are a stage.

The findings come from the records of both. As a stage below both, a forget of either destroys them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlmodel import Session, col, func, select

from apple.api.predictions import Scores
from apple.api.segments import Studies
from apple.data.schema import Schema
from apple.federation.cohorts import is_cohort
from apple.graph.plan import slice_key
from apple.recipe import Recipe
from apple.value import Value
from apple_server.caller import OWNER
from apple_server.datasets.records import rows_holding
from apple_server.datasets.scores import has_evaluation_set
from apple_server.errors import ConflictError, NotFoundError
from apple_server.graph.derived import derived_key, record_derived
from apple_server.graph.stages import heads, stages_of
from apple_server.jobs.lease import Lease
from apple_server.models.scoring import evaluation_set, evaluation_slice
from apple_server.models.versions import recipe_and_schema, require_ready
from apple_server.segments.trials import Trial
from apple_server.storage.blobs import Sealed
from apple_server.storage.members import members_of
from apple_server.storage.tables import Dataset, Job, Model, Slice, Stage, State, Version
from apple_server.tasks.impact import Variant, score_variants


def study_job(session: Session, kind: str, model: Model, version: Version, order: Value) -> Job:
    _require_studiable(session, model, version)
    parameters = {"version_id": version.id, "order": order.model_dump(mode="json")}
    return Job(kind=kind, dataset_id=model.dataset_id, model_id=model.id, parameters=parameters)


def findings(session: Session, kind: str, version: Version, job: int | None = None) -> Stage | None:
    """The newest on the evaluation set as it is now, or those of one job."""
    query = select(Stage).where(
        Stage.version_id == version.id, Stage.kind == kind, Stage.state == State.CLEAN
    )
    if job is not None:
        return session.exec(query.where(Stage.job_id == job)).first()
    records = evaluation_set(session, OWNER, session.get_one(Model, version.model_id).dataset_id)
    current = query.join(Slice).where(Slice.key == slice_key(records.values()))
    return session.exec(current.order_by(col(Stage.id).desc())).first()


def studies_of(session: Session, version: Version) -> Studies:
    """An audit has records of its own, and so outlasts a change of the evaluation set."""
    audits = select(func.max(Stage.job_id)).where(
        Stage.version_id == version.id, Stage.kind == "audit", Stage.state == State.CLEAN
    )
    impact, plan = (findings(session, kind, version) for kind in ("impact", "plan"))
    return Studies(
        impact=impact.job_id if impact else None,
        plan=plan.job_id if plan else None,
        audit=session.exec(audits).one(),
    )


def reported(
    session: Session, kind: str, model: Model, version: Version, job: int | None
) -> dict[str, Any]:
    if not (stage := findings(session, kind, version, job)) or not stage.summary:
        name = f"{model.name}:{version.number}"
        raise NotFoundError(
            f"{name} has no {kind} for the evaluation set as it is now. "
            f"`apple {kind} {name}` works it out."
        )
    return stage.summary | {"model": model.name, "version": version.number, "job": stage.job_id}


@dataclass(frozen=True)
class Study:
    lease: Lease
    version: Version
    recipe: Recipe
    schema: Schema
    stages: Sequence[Stage]
    evaluation: dict[int, bytes]

    @classmethod
    def begin(cls, lease: Lease) -> "Study":
        """After a forget the job begins again, and ends here if its version was revoked."""
        with lease.store.db.read() as session:
            version = session.get_one(Version, lease.job.parameters["version_id"])
            _require_studiable(session, session.get_one(Model, version.model_id), version)
            records = evaluation_set(session, OWNER, lease.job.dataset_id)
            stages = stages_of(session, version.id)
            return cls(lease, version, *recipe_and_schema(session, version), stages, records)

    def announce(self, trials: Iterable[Trial]) -> None:
        with self.lease.commit() as (_, job):
            job.stages_done, job.stages_to_do = 0, sum(len(trial.missing) for trial in trials)

    def score(
        self, recipe: Recipe, shards: Iterable[Sealed], variants: Sequence[Variant]
    ) -> list[Scores | None]:
        store, members = self.lease.store, members_of(self.evaluation)
        with store.db.read() as session:
            blocks = rows_holding(store, session, self.lease.job.dataset_id, members)
        given = recipe, self.schema, blocks, members, list(shards), variants
        task = partial(score_variants, store.blobs, *given)
        return list(self.lease.run(self.lease.crew.trainers["cpu"], [task]))

    def finish(self, summary: dict[str, Any]) -> None:
        """The summary must name no source: it is stored in the clear."""
        shards = heads(self.stages, self.recipe.shards == "each")
        with self.lease.finish() as (session, job):
            piece = evaluation_slice(session, job.dataset_id, self.evaluation)
            key = derived_key(job.kind, shards, piece.key, job.id)
            columns = {"slice_id": piece.id, "summary": summary}
            record_derived(session, job, self.version, job.kind, key, shards, **columns)


def required(scores: Scores | None) -> Scores:
    if scores is None:
        raise ConflictError(
            "No record of the evaluation set has a class that this version knows. "
            "Train it with --schema-version latest."
        )
    return scores


def _require_studiable(session: Session, model: Model, version: Version) -> None:
    require_ready(session, model, version)
    dataset = session.get_one(Dataset, model.dataset_id).name
    if version.recipe.get("epsilon"):
        raise ConflictError(
            f"{model.name}:{version.number} is private, and figures of the models that this would "
            "try are not paid for. Study a model with no epsilon."
        )
    if not version.parts:
        raise ConflictError(
            f'{model.name}:{version.number} holds no records. Add some to "{dataset}" and train it.'
        )
    if any(is_cohort(stage.shard) for stage in stages_of(session, version.id)):
        raise ConflictError(
            f"Sites have trained {model.name}:{version.number}, and this needs its rows at the "
            "registry. Train models with and without a site, and compare them with `apple diff`."
        )
    if not has_evaluation_set(session, model.dataset_id):
        raise ConflictError(
            f'"{dataset}" has no evaluation set to measure by. '
            f"`apple add {dataset} FILE --evaluation` gives it one."
        )
