"""The job that builds an export."""

import time
from functools import partial

from apple_server.exports.target import KIND, Target
from apple_server.graph.derived import record_derived
from apple_server.jobs.lease import Lease
from apple_server.models.versions import recipe_and_schema, require_ready
from apple_server.storage.tables import Model, Version
from apple_server.tasks.exporting import export_shards


def export(lease: Lease) -> None:
    store, asked, started = lease.store, lease.job.parameters, time.monotonic()
    with store.db.read() as session:
        version = session.get_one(Version, asked["version_id"])
        model = session.get_one(Model, version.model_id)
        require_ready(session, model, version)
        target = Target(model, version, asked["labels"], asked["form"])
        shards, key = target.shards(session), target.key(session)
        recipe, schema = recipe_and_schema(session, version)

    sealed = [store.sealed(shard.blob_id) for shard in shards]
    task = partial(export_shards, store.blobs, lease.token, recipe, schema, sealed, target.form)
    ((blob, size),) = lease.run(lease.crew.trainers["cpu"], [task])

    with lease.finish() as (session, job):
        store.keep(session, [blob])
        job.stages_done, job.result = 1, target.described(size).model_dump()
        columns = {
            "blob_id": blob.id,
            "backend": target.form,
            "summary": {"form": target.form, "labels": target.labels, "bytes": size},
            "seconds": time.monotonic() - started,
        }
        record_derived(session, job, version, KIND, key, shards, **columns)
