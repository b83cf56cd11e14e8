"""What the evaluation loses without each shard and each source, and what forgetting costs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sqlmodel import Session, col, select

from apple.api import segments as api
from apple.api.predictions import Scores
from apple.graph.plan import Shard
from apple.models.architecture import profile
from apple.segments import costs
from apple_server.catalog.holdings import records_of
from apple_server.graph.layout import inherit
from apple_server.jobs.lease import Lease
from apple_server.segments.studies import Study, reported, required
from apple_server.segments.trials import Trained, Trial
from apple_server.storage.database import among
from apple_server.storage.members import Members, members_of
from apple_server.storage.tables import Model, Record, Source, Version
from apple_server.tasks.impact import Variant

KIND = "impact"
MEASURES = {"classify": "log_loss", "regress": "rmse", "generate": "bits_per_character"}


@dataclass(frozen=True)
class Candidate:
    source_id: int
    label: str
    members: Members
    forget: api.Cost | None = None
    without: Scores | None = None
    tried: bool = False


def impact(lease: Lease) -> None:
    study, order = Study.begin(lease), api.ImpactOrder.model_validate(lease.job.parameters["order"])
    itself = _trial(study, members_of(()))
    whole = itself.train(lease)  # trains nothing: every stage is stored
    alone = [Variant([head]) for head in whole.heads.values()]
    found, *without = study.score(study.recipe, whole.heads.values(), [Variant(), *alone])
    scores, measure = required(found), MEASURES[study.schema.task]

    def part(label: str, records: int, without: Scores | None, forget: Any) -> dict[str, Any]:
        loses = getattr(without, measure) - getattr(scores, measure) if without else None
        figures = api.Part(
            label=label, records=records, without=without, loses=loses, forget=forget
        )
        return figures.model_dump()

    shards = [
        part(c[0].shard.label, c[-1].seen, rest, costs.of_one_record([c], whole.times))
        | {"shard": c[0].shard.index}
        for c, rest in zip(itself.chains, without, strict=True)
    ]
    sources = [
        part(one.label, len(one.members), one.without, one.forget)
        | {"source": one.source_id, "tried": one.tried}
        for one in _sources(study, whole, order.most_sources)
    ]
    notes = [costs.of_subtracting(arch)] if profile(arch := study.recipe.arch).additive else []
    if untried := sum(not source["tried"] for source in sources):
        notes.append(f"Sources that were not tried: {untried:,}. --sources raises the bound.")
    ranked = {"shards": _ranked(shards), "sources": _ranked(sources)}
    study.finish({"scores": scores.model_dump(), "measure": measure, "notes": notes, **ranked})


def describe_impact(
    session: Session, model: Model, version: Version, job: int | None = None
) -> api.Impact:
    """The findings hold the ids of sources. Their names are looked up, and so go with them."""
    stored = reported(session, KIND, model, version, job)
    own = select(Source.id, Source.name).where(Source.dataset_id == model.dataset_id)
    names = dict(session.exec(own).all())
    sources = [source | {"source": names[source["source"]]} for source in stored["sources"]]
    return api.Impact.model_validate(stored | {"sources": sources})


def _sources(study: Study, whole: Trained, most: int) -> Iterator[Candidate]:
    lease, side_by_side = study.lease, study.version.device == "cuda"
    free: list[tuple[Candidate, Variant]] = []
    costly: list[tuple[Candidate, Trial]] = []
    for one in _candidates(study):
        trial = _trial(study, one.members)
        one = replace(one, forget=costs.of_stages(trial.missing, whole.times, side_by_side))
        if not trial.missing:
            free.append((one, _difference(whole, trial.train(lease))))
        elif len(costly) < most:
            costly.append((one, trial))
        else:
            yield one
        lease.check()

    def scored(tried: list[tuple[Candidate, Variant]]) -> Iterator[Candidate]:
        figures = study.score(study.recipe, whole.heads.values(), [variant for _, variant in tried])
        for (one, _), without in zip(tried, figures, strict=True):
            yield replace(one, without=without, tried=True)

    study.announce(trial for _, trial in costly)
    yield from scored(free) if free else ()
    for one, trial in costly:
        yield from scored([(one, _difference(whole, trial.train(lease)))])
        lease.store.sweep(lease.token)


def _candidates(study: Study) -> list[Candidate]:
    """The version's sources, the largest first."""
    numbers: dict[tuple[int, str], list[int]] = defaultdict(list)
    with study.lease.store.db.read() as session:
        own = among(col(Record.number), records_of(session, study.stages).tolist())
        query = select(Source.id, Source.label, Record.number).join(Record)
        for source_id, label, number in session.exec(
            query.where(Record.dataset_id == study.lease.job.dataset_id, own)
        ):
            numbers[source_id, label].append(number)
    found = [Candidate(*source, members_of(own)) for source, own in sorted(numbers.items())]
    return sorted(found, key=lambda one: -len(one.members))


def _trial(study: Study, without: Members) -> Trial:
    """What a forget of those records would build."""
    with study.lease.store.db.read() as session:
        layout = inherit(session, study.version.id, without)
    return Trial.of(study.lease, study.version, study.recipe, study.schema, layout)


def _difference(whole: Trained, other: Trained) -> Variant:
    def apart(own: Trained, rest: Trained) -> list[Shard]:
        return [shard for shard, head in own.heads.items() if rest.heads.get(shard) != head]

    dropped = [whole.heads[shard] for shard in apart(whole, other)]
    return Variant(dropped, [other.heads[shard] for shard in apart(other, whole)])


def _ranked(parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(parts, key=lambda part: (part["loses"] is None, -(part["loses"] or 0)))
