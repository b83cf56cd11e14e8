"""From a finished build to a numbered version."""

from itertools import groupby

from sqlalchemy import Integer, bindparam
from sqlmodel import Session, col, insert, select

from apple.models.ensemble import joint_digest
from apple_server.audit.log import record
from apple_server.fleet.names import left_out_of
from apple_server.fleet.tables import Absence
from apple_server.graph.builder import Build
from apple_server.graph.stages import heads
from apple_server.models.versions import numbered
from apple_server.privacy.builds import unpaid_cost
from apple_server.privacy.ledger import charge
from apple_server.storage.database import among_given
from apple_server.storage.tables import UNTAINTED, Dataset, Job, Model, Stage, Version, VersionStage

_LINKS = select(bindparam("version", type_=Integer), Stage.id).where(
    among_given(col(Stage.id), "stages")
)
_LINK = insert(VersionStage).from_select(["version_id", "stage_id"], _LINKS)


def publish(
    session: Session, job: Job, model_id: int, build: Build, predecessor: int | None = None
) -> Version:
    model = session.get_one(Model, model_id)
    model.last_version += 1
    parts = {}
    stages = build.stages
    last = heads(stages, build.recipe.shards == "each", UNTAINTED)
    for label, group in groupby(last, lambda stage: stage.label):
        shards = list(group)
        parts[label] = {
            "records": sum(stage.seen for stage in shards),
            "stages": sum(stage.label == label for stage in stages),
            "digest": joint_digest([stage.digest or "" for stage in shards]),
        }
    version = Version(
        model_id=model.id,
        number=model.last_version,
        recipe=build.recipe.model_dump(mode="json"),
        device=build.device,
        parts=parts,
        predecessor=predecessor,
    )
    session.add(version)
    session.flush()
    if cost := unpaid_cost(session, build.recipe, build.schema, build.progress):
        charge(session, job, model.dataset_id, version, cost)
    session.connection().execute(_LINK, {"version": version.id, "stages": [s.id for s in stages]})
    dataset = session.get_one(Dataset, model.dataset_id)
    if dataset.federated and (former := numbered(session, model_id, predecessor or 0)):
        absent = left_out_of(session, former.id)
        session.add_all(Absence(version_id=version.id, site_id=site.id) for site in absent)
    names = {"model": model.name, "dataset": dataset.name}
    lineage = {"version": version.number, "predecessor": predecessor, "job": job.id}
    record(session, job.requested_by, "version.published", **names, **lineage)
    return version
