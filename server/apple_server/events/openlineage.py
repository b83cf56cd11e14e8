"""Events in the terms of OpenLineage.

Each version is a dataset of its own there, so that dropping one does not drop its model.
"""

from datetime import datetime
from typing import Any
from uuid import UUID

from apple.api.events import Event

PRODUCER = "urn:apple:registry"
SPEC = "https://openlineage.io/spec"

Json = dict[str, Any]


def lineage_events(event: Event, namespace: str, run: UUID, started: datetime) -> list[Json]:
    data = event.data

    def named(name: str, **facets: Json) -> Json:
        return {"namespace": namespace, "name": name, "facets": facets}

    def changed(name: str, change: str) -> Json:
        facet = _facet("LifecycleStateChange", "1-0-1", lifecycleStateChange=change)
        return named(name, lifecycleStateChange=facet)

    def whole_run(job: str, inputs: list[Json], output: Json) -> list[Json]:
        """The specification wants a start for every end."""
        shared = {"run": {"runId": str(run)}, "job": named(job), "inputs": inputs}
        return [
            _event("RunEvent", started, eventType="START", **shared, outputs=[]),
            _event("RunEvent", event.timestamp, eventType="COMPLETE", **shared, outputs=[output]),
        ]

    dataset, version = f"datasets/{data.dataset}", f"models/{data.model}:{data.version}"
    match event.type:
        case "version.published":
            return whole_run(f"train/{data.model}", [named(dataset)], changed(version, "CREATE"))
        case "erasure.done":
            return whole_run(f"erase/{data.dataset}", [], changed(dataset, "OVERWRITE"))
        case "version.revoked" | "version.collected":
            return [_event("DatasetEvent", event.timestamp, dataset=changed(version, "DROP"))]
        case "version.alert":
            alert = f"scores more than {data.margin} below version {data.predecessor}"
            if data.margin is None:
                alert = f"could not be compared with version {data.predecessor}"
            tags = _facet("Tags", "1-0-0", tags=[{"key": "alert", "value": alert}])
            return [_event("DatasetEvent", event.timestamp, dataset=named(version, tags=tags))]


def _event(kind: str, at: datetime, **fields: Any) -> Json:
    schema = f"{SPEC}/2-0-2/OpenLineage.json#/$defs/{kind}"
    return {"eventTime": at.isoformat(), "producer": PRODUCER, "schemaURL": schema, **fields}


def _facet(kind: str, release: str, **fields: Any) -> Json:
    schema = f"{SPEC}/facets/{release}/{kind}DatasetFacet.json#/$defs/{kind}DatasetFacet"
    return {"_producer": PRODUCER, "_schemaURL": schema, **fields}
