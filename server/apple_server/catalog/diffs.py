"""What differs between two versions."""

from collections.abc import Sequence

from sqlmodel import Session

from apple.api import catalog as api
from apple.api.predictions import Scores
from apple.recipe import Recipe
from apple_server.caller import Caller
from apple_server.catalog.holdings import by_source, cleared_stages, records_of
from apple_server.errors import InvalidError
from apple_server.models.views import describe_version
from apple_server.storage.members import within
from apple_server.storage.tables import Model, Stage, Version


def diff(session: Session, caller: Caller, before: Version, after: Version) -> api.Diff:
    old, new = (describe_version(caller, session, version) for version in (before, after))
    if old.dataset != new.dataset:
        raise InvalidError(
            f'"{old.model}" is trained on "{old.dataset}" and "{new.model}" on "{new.dataset}", '
            "so their records and scores cannot be compared. Name two versions of one dataset."
        )
    dataset_id = session.get_one(Model, after.model_id).dataset_id
    stages = cleared_stages(session, caller, before), cleared_stages(session, caller, after)
    had, has = (records_of(session, own) for own in stages)
    kept = within(had, has)
    return api.Diff(
        before=f"{old.model}:{old.version}",
        after=f"{new.model}:{new.version}",
        data=api.DataDiff(
            shared=int(kept.sum()),
            gained=by_source(session, caller, dataset_id, has[~within(has, had)]),
            lost=by_source(session, caller, dataset_id, had[~kept]),
        ),
        stages=_stages(*stages),
        recipe=_settings(old.recipe, new.recipe),
        metrics=_metrics(old.scores, new.scores),
    )


def figures(scores: Scores | None) -> dict[str, float]:
    """Each under one name."""
    if scores is None:
        return {}
    recalls = {f"recall of {name}": value for name, value in (scores.recall or {}).items()}
    return scores.model_dump(exclude={"records", "recall"}) | recalls


def _stages(before: Sequence[Stage], after: Sequence[Stage]) -> api.StageDiff:
    old, new = ({(s.label, s.shard, s.position): s.id for s in own} for own in (before, after))
    both = old.keys() & new.keys()
    shared = sum(old[place] == new[place] for place in both)
    return api.StageDiff(
        shared=shared,
        rebuilt=len(both) - shared,
        added=len(new) - len(both),
        dropped=len(old) - len(both),
    )


def _settings(before: Recipe, after: Recipe) -> list[api.SettingDiff]:
    old, new = before.model_dump(mode="json"), after.model_dump(mode="json")
    return [
        api.SettingDiff(name=name, before=old.get(name), after=new.get(name))
        for name in new | old
        if old.get(name) != new.get(name)
    ]


def _metrics(before: Scores | None, after: Scores | None) -> list[api.MetricDiff]:
    old, new = figures(before), figures(after)
    return [api.MetricDiff(name=n, before=old.get(n), after=new.get(n)) for n in old | new]
