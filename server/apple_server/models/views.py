"""A version as one caller sees it: the shards of the labels that they are cleared for."""

from sqlmodel import Session

from apple.api import models as api
from apple.models.ensemble import joint_digest
from apple_server.graph.stages import stages_of
from apple_server.models.versions import aliases_of
from apple_server.scoring.stored import stored_scores
from apple_server.storage.tables import Dataset, Model, Version
from apple_server.tokens.caller import Caller


def describe_version(caller: Caller, session: Session, version: Version) -> api.Version:
    model = session.get_one(Model, version.model_id)
    dataset = session.get_one(Dataset, model.dataset_id)
    parts = {label: part for label, part in sorted(version.parts.items()) if caller.sees(label)}
    digests = [part["digest"] for part in parts.values()]
    # The stored figures come from every shard, and from the whole evaluation set.
    whole = caller.sees(*dataset.labels)
    return api.Version.model_validate(
        version.model_dump(include=set(api.Version.model_fields))
        | {
            "model": model.name,
            "version": version.number,
            "status": "revoked" if version.revoked_at else "ready",
            "dataset": dataset.name,
            "labels": list(parts),
            "records": sum(part["records"] for part in parts.values()),
            "stages_total": sum(part["stages"] for part in parts.values()),
            "digest": None if version.revoked_at else joint_digest(digests),
            "aliases": [alias.name for alias in aliases_of(session, version)],
            "scores": stored_scores(session, [version.id]).get(version.id) if whole else None,
            "alert": version.alert if whole else None,
        }
    )


def detail_version(caller: Caller, session: Session, version: Version) -> api.VersionDetail:
    stages = [
        stage.model_dump(include=set(api.Stage.model_fields))
        | {"slice": stage.position, "records": stage.seen}
        | ({} if stage.state == "clean" else {"digest": None, "loss": None})
        for stage in stages_of(session, version.id)
        if caller.sees(stage.label)
    ]
    summary = dict(describe_version(caller, session, version))
    return api.VersionDetail.model_validate(summary | {"stages": stages})
