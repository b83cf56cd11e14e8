"""Trying counts of shards and slices on a version's records."""

from itertools import product

from sqlmodel import Session

from apple.api import segments as api
from apple.data.schema import Schema
from apple.errors import RecipeError
from apple.models.architecture import profile
from apple.models.defaults import write_out
from apple.models.sizes import within_limits
from apple.recipe import Recipe, RecipeChoices
from apple.segments import costs
from apple_server.catalog.holdings import records_of
from apple_server.graph.features import with_pinned_backbone
from apple_server.graph.layout import lay_out
from apple_server.jobs.lease import Lease
from apple_server.models.versions import recipe_and_schema
from apple_server.segments.studies import Study, required, study_job
from apple_server.segments.trials import Trial
from apple_server.storage.tables import Job, Model, Version
from apple_server.tasks.impact import Variant

KIND = "plan"
SLICES = (1, 5)


def plan_job(session: Session, model: Model, version: Version, order: api.PlanOrder) -> Job:
    job = study_job(session, KIND, model, version, order)
    _recipes(*recipe_and_schema(session, version), order)  # refuses now what the job would fail on
    return job


def plan(lease: Lease) -> None:
    study, order = Study.begin(lease), api.PlanOrder.model_validate(lease.job.parameters["order"])
    schema, trials = study.schema, []
    with lease.store.db.read() as session:
        records = records_of(session, study.stages)
    for recipe in _recipes(study.recipe, schema, order):
        recipe = with_pinned_backbone(lease, within_limits(recipe, schema, study.recipe), schema)
        layout = lay_out(lease, recipe, schema, records)
        trials.append(Trial.of(lease, study.version, recipe, schema, layout))
    study.announce(trials)
    points = [_point(study, trial).model_dump() for trial in trials]

    additive = {trial.recipe.arch for trial in trials if profile(trial.recipe.arch).additive}
    study.finish({"points": points, "notes": [*map(costs.of_subtracting, sorted(additive))]})


def _recipes(base: Recipe, schema: Schema, order: api.PlanOrder) -> list[Recipe]:
    """The version's own comes first."""

    def written(amended: Recipe | None, **named: object) -> Recipe:
        return write_out(RecipeChoices.model_validate(named), schema, base.schema_version, amended)

    def grid(amended: Recipe | None, **named: object) -> list[Recipe]:
        counts = product(order.shards, order.slices or ((None,) if base.slice_by else SLICES))
        return [written(amended, **named, shards=one, slices=other) for one, other in counts]

    if not profile(order.arch or base.arch).additive:
        others = grid(base, arch=order.arch)
    elif order.arch:  # it has no counts to try
        others = [written(base, arch=order.arch)]
    else:
        try:  # the default of the architectures that have shards, on the same inputs
            others = grid(None, **base.model_dump(include={"seed", "backbone", "resolution"}))
        except RecipeError:  # there is none, as for text with no backbone
            others = []
    return list(dict.fromkeys([base, *others]))


def _point(study: Study, trial: Trial) -> api.Point:
    lease, recipe = study.lease, trial.recipe
    trained = trial.train(lease)
    (scores,) = study.score(recipe, trained.heads.values(), [Variant()])
    lease.store.sweep(lease.token)
    stages = [stage for chain in trial.chains for stage in chain]
    return api.Point(
        arch=recipe.arch,
        shards=recipe.shards,
        slices=None if recipe.slice_by else recipe.slices,
        current=recipe == study.recipe,
        scores=required(scores),
        stages=len(stages),
        seconds=costs.of_stages(stages, trained.times, trial.device == "cuda").seconds,
        forget=costs.of_one_record(trial.chains, trained.times),
    )
