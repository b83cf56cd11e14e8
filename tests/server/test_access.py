"""Every route, against every role and clearance."""

from dataclasses import dataclass
from itertools import product

import httpx
import pytest

from tests.support import patients
from tests.support.registry import ROW, SMALL, eventually, fresh_registry

EVERYONE = {"reader", "trainer", "eraser", "admin"}
TRAINERS, ERASERS, ADMINS = {"trainer", "admin"}, {"eraser", "admin"}, {"admin"}
CLEARANCES = {"all": "all", "each": ["public", "secret"], "part": ["public"], "none": ["other"]}
# Which of those a route serves.
ANY, A_SHARD = set(CLEARANCES), {"all", "each", "part"}
DATASET, REGISTRY = {"all", "each"}, {"all"}

PLACES = {
    "dataset": "visits",
    "model": "risk",
    "version": "latest",
    "alias": "live",
    "form": "onnx",
    "erasure_id": "1",
    "job_id": "1",
    "backup_id": "9",
    "name": "none",
}
NOBODY = {"dataset": "visits", "subjects": ["nobody"]}
FILE = {"files": ("north", b"visit,patient,age,ward,day,outcome\nv,p,50,A,2025-01-01,home\n")}
UPLOAD = {"files": FILE, "data": {"options": '{"label": "public", "dry_run": true}'}}


@dataclass(frozen=True)
class Rule:
    roles: set
    clearances: set
    body: dict | None = None
    status: int | None = None
    """Where a caller who is let in gets a refusal, so that the request changes nothing."""


D, M = "/datasets/{dataset}", "/models/{model}"
V = M + "/versions/{version}"
RULES = {
    "POST /datasets": Rule(TRAINERS, ANY, {"name": "visits"}, 409),
    "GET /datasets": Rule(EVERYONE, ANY),
    f"GET {D}": Rule(EVERYONE, ANY),
    f"GET {D}/schema": Rule(EVERYONE, ANY),
    f"PATCH {D}/schema": Rule(TRAINERS, ANY, {}),
    f"POST {D}/sources": Rule(TRAINERS, A_SHARD, UPLOAD),
    f"GET {D}/sources": Rule(EVERYONE, ANY),
    f"PATCH {D}/sources": Rule(ERASERS, DATASET, {"source": "north"}),
    f"GET {D}/records": Rule(TRAINERS | ERASERS, ANY),
    f"POST {D}/records/search": Rule(TRAINERS | ERASERS, ANY, {"subject": "patient-17"}),
    f"GET {D}/ledger": Rule(EVERYONE, DATASET),
    f"GET {D}/ledger/releases": Rule(EVERYONE, DATASET),
    f"PUT {D}/budget": Rule(ADMINS, REGISTRY, {"epsilon": 1}),
    f"DELETE {D}/budget": Rule(ADMINS, REGISTRY),
    "POST /models": Rule(TRAINERS, ANY, {"name": "risk"}, 409),
    "GET /models": Rule(EVERYONE, ANY),
    "POST /models/search": Rule(EVERYONE, ANY, {}),
    "POST /versions/search": Rule(EVERYONE, ANY, {}),
    f"GET {M}": Rule(EVERYONE, ANY),
    f"PATCH {M}": Rule(TRAINERS, DATASET, {}),
    f"POST {M}/train": Rule(TRAINERS, DATASET),
    f"GET {M}/history": Rule(EVERYONE, ANY),
    f"GET {M}/aliases/{{alias}}": Rule(EVERYONE, ANY),
    f"GET {M}/aliases/{{alias}}/history": Rule(EVERYONE, ANY),
    f"PUT {M}/aliases/{{alias}}": Rule(TRAINERS, DATASET, {"version": "latest"}),
    f"DELETE {M}/aliases/{{alias}}": Rule(TRAINERS, DATASET),
    f"GET {M}/versions": Rule(EVERYONE, ANY),
    f"GET {V}": Rule(EVERYONE, ANY),
    f"PATCH {V}": Rule(TRAINERS, DATASET, {}),
    f"GET {V}/diff": Rule(EVERYONE, ANY),
    f"GET {V}/card": Rule(EVERYONE, ANY),
    f"GET {V}/trace": Rule(EVERYONE, ANY),
    f"GET {V}/weights": Rule(EVERYONE, A_SHARD),
    f"GET {V}/scores": Rule(EVERYONE, A_SHARD),
    f"POST {V}/predict": Rule(EVERYONE, A_SHARD, {"rows": [ROW]}),
    f"POST {V}/evaluate": Rule(EVERYONE, A_SHARD, {"files": FILE}),
    f"POST {V}/sample": Rule(EVERYONE, A_SHARD, {}, 422),
    f"POST {V}/exports/{{form}}": Rule(EVERYONE, A_SHARD),
    f"GET {V}/exports/{{form}}": Rule(EVERYONE, A_SHARD),
    f"GET {V}/exports/{{form}}/file": Rule(EVERYONE, A_SHARD),
    f"POST {V}/impact": Rule(TRAINERS | ERASERS, DATASET, {"most_sources": 0}),
    f"GET {V}/impact": Rule(TRAINERS | ERASERS, DATASET),
    f"GET {V}/studies": Rule(TRAINERS | ERASERS, DATASET),
    f"POST {V}/audit": Rule(TRAINERS | ERASERS, DATASET, {"references": 0}),
    f"GET {V}/audit": Rule(TRAINERS | ERASERS, DATASET),
    f"POST {D}/canaries": Rule(TRAINERS, ANY, {}, 409),
    f"POST {V}/plan": Rule(TRAINERS, DATASET, {"shards": [1], "slices": [2]}),
    f"GET {V}/plan": Rule(TRAINERS, DATASET),
    f"POST {V}/reshape": Rule(TRAINERS, DATASET, {"at_risk": ["north"]}),
    f"POST {V}/distill": Rule(TRAINERS, DATASET, {"pool": "visits"}, 409),
    f"GET {V}/teaching": Rule(EVERYONE, ANY, status=404),
    f"POST {M}/close": Rule(TRAINERS, DATASET),
    f"POST {M}/open": Rule(ADMINS, REGISTRY),
    f"POST {V}/verify": Rule(TRAINERS | ERASERS, DATASET),
    f"POST {V}/successor": Rule(TRAINERS | ERASERS, DATASET),
    "POST /forget": Rule(ERASERS, DATASET, NOBODY),
    "POST /retire": Rule(ERASERS, DATASET, NOBODY),
    "POST /forget/list": Rule(
        ERASERS, DATASET, {"dataset": "visits", "requests": [{"subjects": ["nobody"]}]}
    ),
    "POST /tombstones/lift": Rule(ADMINS, REGISTRY, NOBODY),
    "GET /forget": Rule(EVERYONE, ANY),
    "GET /forget/{erasure_id}": Rule(EVERYONE, DATASET),
    "GET /forget/{erasure_id}/copies": Rule(ERASERS, DATASET),
    "GET /forget/{erasure_id}/receipt": Rule(ERASERS, DATASET),
    "GET /receipts": Rule(ERASERS, REGISTRY),
    "GET /receipts/key": Rule(EVERYONE, ANY),
    "GET /log": Rule(ERASERS, REGISTRY),
    "POST /trace": Rule(TRAINERS | ERASERS, ANY, NOBODY | {"subjects": ["patient-17"]}),
    "GET /lineage": Rule(EVERYONE, ANY),
    "GET /jobs": Rule(EVERYONE, ANY),
    "GET /jobs/{job_id}": Rule(EVERYONE, DATASET),
    "GET /jobs/{job_id}/stages": Rule(EVERYONE, DATASET),
    "POST /jobs/{job_id}/cancel": Rule(TRAINERS, DATASET, status=409),
    "POST /sites": Rule(ADMINS, REGISTRY, {"name": "north", "dataset": "visits"}, 409),
    "GET /sites": Rule(EVERYONE, ANY),
    "POST /sites/revoke": Rule(ADMINS, REGISTRY, {"name": "none", "dataset": "visits"}, 404),
    "POST /gc": Rule(ADMINS, REGISTRY, {"dry_run": True}),
    "POST /webhooks": Rule(ADMINS, REGISTRY, {}, 422),
    "GET /webhooks": Rule(ADMINS, REGISTRY),
    "DELETE /webhooks/{name}": Rule(ADMINS, REGISTRY, status=404),
    "GET /webhooks/{name}/deliveries": Rule(ADMINS, REGISTRY, status=404),
    "POST /backups": Rule(ADMINS, REGISTRY, {}, 422),
    "GET /backups": Rule(ADMINS, REGISTRY),
    "DELETE /backups/{backup_id}": Rule(ADMINS, REGISTRY, status=404),
    "POST /tuning": Rule(ADMINS, REGISTRY, {"parts": []}, 422),
    "GET /tuning": Rule(ADMINS, REGISTRY),
    "POST /tokens": Rule(ADMINS, REGISTRY, {"name": "admin-all", "role": "admin"}, 409),
    "GET /tokens": Rule(ADMINS, REGISTRY),
    "GET /tokens/self": Rule(EVERYONE, ANY),
    "DELETE /tokens/{name}": Rule(ADMINS, REGISTRY, status=404),
}


@pytest.fixture(scope="module")
def registry(crew):
    rows = patients.visits(120)
    hidden = [row.but(source="hush-source", ward="hush-ward") for row in rows[60:]]
    with fresh_registry(crew) as registry:
        registry.add_visits(rows[:40], source="north", label="public")
        registry.add_visits(rows[40:60], source="held-out", label="public", evaluation=True)
        registry.add_visits(hidden, label="secret")
        registry.train("risk", **SMALL | {"shards": 1, "slices": 2})
        registry.forget("visits", records=[hidden[0].visit])
        yield registry


def test_the_table_has_every_route(registry):
    paths = httpx.get(f"{registry.server.url}/openapi.json", trust_env=False).json()["paths"]
    routes = {f"{verb.upper()} {path}" for path in paths for verb in paths[path]}
    assert routes == {route.replace(" ", " /v1") for route in RULES} | {
        "GET /healthz",
        "GET /limits",
        "GET /metrics",
    }


def test_each_route_serves_its_roles_and_clearances_and_shows_them_nothing_else(registry):
    tokens = {
        (role, name): registry.create_token(f"{role}-{name}", role, labels).token
        for role, (name, labels) in product(sorted(EVERYONE), CLEARANCES.items())
        if role != "admin" or name == "all"
    }
    revoked = registry.create_token("former", "admin").token
    registry.revoke_token("former")
    version = registry.version("risk")
    secrets = ["hush", version.digest, repr(version.scores.log_loss)]
    secrets += [stage.digest for stage in version.stages if stage.label == "secret"]

    shown, wrong = set(), []
    with httpx.Client(base_url=f"{registry.server.url}/v1", trust_env=False) as http:
        for route, rule in RULES.items():
            assert ask(http, route, None).status_code == 401, route
            assert ask(http, route, revoked).status_code == 401, route
            for (role, clearance), token in tokens.items():
                if "{alias}" in route:
                    registry.alias("risk", "live")
                answer, case = ask(http, route, token), (route, role, clearance)
                let_in = role in rule.roles and clearance in rule.clearances
                expected = rule.status if let_in else 403
                if (None if answer.is_success else answer.status_code) != expected:
                    wrong.append((*case, answer.status_code))
                found = {secret for secret in secrets if secret.encode() in answer.content}
                assert clearance in DATASET or not found, case
                shown |= found
            eventually(lambda: all(job.finished for job in registry.jobs()))
    assert not wrong
    assert shown == set(secrets), "those who are cleared do see them"


def ask(http, route, token):
    places = PLACES | ({"version": "1"} if route.endswith("successor") else {})
    (method, path), body = route.format(**places).split(), RULES[route].body
    request = body if body and "files" in body else {"json": body}
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    query = {"base": "1"} if path.endswith("diff") else {}
    return http.request(method, path, headers=headers, params=query, **request)
