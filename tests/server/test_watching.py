"""What the API tells a client that draws the registry."""

from apple_clients import Client
from tests.support import patients


def test_a_token_can_ask_what_it_is(registry):
    token = registry.create_token("ana", "reader", ["secret", "public"]).token
    with Client(registry.server.url, token) as reader:
        told = reader.holder().model_dump()
    assert told == {"name": "ana", "role": "reader", "clearances": ["public", "secret"]}
    assert (registry.holder().role, registry.holder().clearances) == ("admin", "all")


def test_jobs_and_the_lineage_tell_which_stages_a_forget_reached(registry, rows, no_training):
    registry.fit(rows)
    (training,), first = registry.jobs(), registry.version("risk")
    assert sorted(registry.job_stages(training.id), key=lambda stage: stage.id) == sorted(
        first.stages, key=lambda stage: stage.id
    )
    reached = {stage.id for stage in registry.trace("visits", subjects=["patient-17"]).stages}
    with no_training():
        asked = {"dataset": "visits", "subjects": ["patient-17"]}
        erasure = registry.http("POST", "/forget", json=asked).json()
        assert {one.id for one in registry.job_stages(training.id) if one.loss is None} == reached
        shards = [node for node in registry.lineage().nodes if node.kind == "shard"]
        assert {stage for node in shards for stage in node.stages[node.intact :]} == reached

    registry.wait(*erasure["jobs"])
    rebuilt = {stage.id for stage in registry.job_stages(*erasure["jobs"])}
    assert rebuilt == {s.id for s in registry.version("risk").stages} - {s.id for s in first.stages}
    versions = [node for node in registry.lineage().nodes if node.kind == "version"]
    assert [(one.model, one.version, one.aliases, one.revoked) for one in versions] == [
        ("risk", 1, [], True),
        ("risk", 2, ["latest"], False),
    ]


def test_a_version_lists_the_findings_that_can_be_fetched(registry, rows):
    def studies():
        return registry.http("GET", "/models/risk/versions/1/studies").json()

    registry.add_visits(patients.visits(60, first=500), source="held-out", evaluation=True)
    registry.fit(rows)
    assert studies() == {"impact": None, "plan": None, "audit": None}
    impact, audit = registry.impact("risk", most_sources=0), registry.audit("risk", references=0)
    assert studies() == {"impact": impact.job, "plan": None, "audit": audit.job}
    registry.add_visits(patients.visits(5, first=900), source="held-out", evaluation=True)
    assert studies() == {"impact": None, "plan": None, "audit": audit.job}
    registry.forget("visits", subjects=["patient-17"])
    assert studies() == {"impact": None, "plan": None, "audit": None}
