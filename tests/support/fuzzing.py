"""Hooks that steer Schemathesis into a seeded registry, and keep that registry fit to be asked."""

import os
import random
from pathlib import Path

import httpx
import schemathesis

URL, OUTCOMES = os.environ["APPLE_URL"], Path(os.environ["FUZZING_OUTCOMES"])
KNOWN = {
    "dataset": "visits",
    "pool": "pool",
    "model": "risk",
    "version": "latest",
    "base": "1",
    "alias": "live",
    "job_id": 1,
    "erasure_id": 1,
    "backup_id": 1,
    "source": "north",
}
FILE = b"visit,patient,age,ward,day,outcome\nv,p,50,A,2025-01-01,home\nw,q,,B,2025-01-02,stay\n"
ROW = {"age": 50, "day": "2025-01-01"}
HEADERS = {"Authorization": f"Bearer {os.environ['APPLE_TOKEN']}"}

draw = random.Random(0)
admin = httpx.Client(base_url=f"{URL}/v1", headers=HEADERS, trust_env=False, timeout=60)


@schemathesis.hook
def before_call(_context, case, _arguments):
    body = case.body if isinstance(case.body, dict) else {}
    path, query = case.path_parameters or {}, case.query or {}
    if draw.random() < 0.8:
        for given in (path, query, body):
            given.update({name: KNOWN[name] for name in given.keys() & KNOWN.keys()})
        if body and draw.random() < 0.6:
            make_plausible(body, case.path)
    if isinstance(body.get("url"), str) and case.path.endswith("webhooks"):
        body["url"] = f"{URL}/healthz"
    if isinstance(query.get("wait"), int | float) and 0 < query["wait"] <= 60:
        query["wait"] = 0.01
    if case.path.startswith("/v1/tokens") and path.get("name") == "admin":
        path["name"] = "another"


def make_plausible(body, route):
    """Meets the rules that the document cannot state, so that the rest of a body gets used."""
    if "name" in body:
        body["name"] = f"name-{draw.randrange(1000)}"
    if "files" in body:
        body["files"] = [FILE]
    if "rows" in body:
        body["rows"] = [ROW | {"ward": draw.choice([body["rows"], str(body["rows"])])}]
    if route.endswith(("/forget", "/retire", "/lift", "/trace", "/list", "/sites", "/v1/models")):
        body.pop("all_datasets", None)
        body["dataset"] = "visits"
    if route.endswith(("/forget", "/retire", "/lift", "/trace")):
        body["subjects"] = [f"patient-{draw.randrange(20)}"]
        body.pop("received_at", None)
    for part in body.keys() & {"recipe", "options"}:
        if isinstance(settings := body[part], dict):  # no architecture has them all
            body[part] = dict(draw.sample(list(settings.items()), min(2, len(settings))))


@schemathesis.hook
def after_call(_context, case, response):
    with OUTCOMES.open("a") as outcomes:
        print(case.operation.label, response.status_code, file=outcomes)
    if response.status_code == 202:  # a generated recipe may train for days
        for job in admin.get("/jobs", params={"limit": 10}).json()["items"]:
            if job["status"] in ("queued", "running") and job["kind"] != "erase":
                admin.post(f"/jobs/{job['id']}/cancel")
    if response.status_code == 200 and case.path.endswith("/close"):
        admin.post("/models/risk/open")
