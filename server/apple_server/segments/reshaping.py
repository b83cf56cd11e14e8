"""Proposing a recipe from the sources at risk and the stored impact. Nothing is kept of it."""

from collections import defaultdict
from collections.abc import Sequence

from sqlmodel import Session, col, select

from apple.api import segments as api
from apple.models.architecture import profile
from apple.recipe import Recipe
from apple.segments.proposal import Draft
from apple_server.errors import InvalidError
from apple_server.graph.placing import keyed_source
from apple_server.segments import impact
from apple_server.segments.studies import findings
from apple_server.storage.pseudonyms import Pseudonyms
from apple_server.storage.tables import Model, Source, Version


def propose(
    session: Session, pseudonyms: Pseudonyms, model: Model, version: Version, asked: api.Reshaping
) -> api.Proposal:
    own = select(Source).where(Source.dataset_id == model.dataset_id, ~col(Source.evaluation))
    sources = sorted(session.exec(own), key=lambda source: source.name)
    base = Recipe.model_validate(version.recipe)
    draft = Draft.of(base, {keyed_source(pseudonyms, one.name): one.name for one in sources})
    at_risk = _at_risk(sources, asked.at_risk)

    if profile(base.arch).additive:
        draft.notes.append(
            f"{base.arch} forgets any source by subtracting its records, and loses no accuracy to "
            "shards, so there is nothing to reshape. `apple impact` says what each source is worth."
        )
    else:
        records = sum(source.records for source in sources)
        for source in at_risk:
            draft.protect(source.name, source.records / records, asked.place)
        _resize(session, model, version, draft, sources)
    return api.Proposal(
        model=model.name,
        version=version.number,
        recipe=draft.recipe(),
        changes=draft.changes,
        notes=draft.notes,
    )


def _at_risk(sources: Sequence[Source], named: Sequence[str]) -> list[Source]:
    if unknown := sorted(set(named) - {source.name for source in sources}):
        raise InvalidError(
            f'No source that is trained on has the name "{unknown[0]}". `apple sources` lists them.'
        )
    return [source for source in sources if source.name in named or source.expires_at]


def _resize(
    session: Session, model: Model, version: Version, draft: Draft, sources: Sequence[Source]
) -> None:
    if not profile(draft.base.arch).reshapes:
        draft.notes.append(f"The shards of {draft.base.arch} all have one shape.")
        return
    if not findings(session, impact.KIND, version):
        draft.notes.append(
            "The shards keep their shapes, since their impact has not been measured. "
            "That takes an evaluation set, and `apple impact`."
        )
        return
    names = {source.id: source.name for source in sources if draft.base.shards == "each"}
    # A segment holds under every label, so that a recipe, which anyone may read, names none.
    losses: dict[int | str, float] = defaultdict(float)
    for shard in impact.describe_impact(session, model, version).shards:
        losses[names.get(shard.shard, shard.shard)] += shard.loses or 0.0
    draft.resize(losses)
