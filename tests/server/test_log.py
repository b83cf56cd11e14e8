"""The audit log: that it misses nothing, and that no change to it goes unseen."""

import httpx
import pytest

from apple.proof.chain import START, check_log, link
from apple.proof.envelopes import ProofError
from tests.support import patients
from tests.support.registry import SMALL, eventually

VERSION = "/models/{model}/versions/{version}"
ONLY_READ = {
    "POST /datasets/{dataset}/records/search",
    "POST /models/search",
    "POST /versions/search",
    "POST /trace",
    f"POST {VERSION}/predict",
    f"POST {VERSION}/evaluate",
    f"POST {VERSION}/reshape",
    f"POST {VERSION}/sample",
}


@pytest.fixture
def logged(registry):
    """Entries 1 to 3, a receipt at 4, entry 5, a receipt at 6, and entry 7."""
    registry.create_dataset("visits", patients.schema())
    for person in ("one", "two"):
        registry.receipt(registry.forget("visits", subjects=person).id)
    registry.create_token("last", "reader")
    return registry


def rewrite(registry, number, old, new):
    """As someone would who can write to the database, and knows how the chain is made."""
    head = START
    for entry in list(registry.log()):
        body = entry.body.replace(old, new) if entry.number == number else entry.body
        head = link(head, body)
        values = f"body = '{body}', hash = x'{head.hex()}'"
        registry.execute(f"UPDATE entry SET {values} WHERE number = {entry.number}")


def test_an_untouched_log_verifies_and_says_how_far_receipts_vouch_for_it(logged):
    check = logged.verify_log()
    assert (check.ok, check.entries, check.anchored) == (True, 7, 6)
    assert [entry.action for entry in logged.log_tail(2)] == ["receipt.issued", "token.created"]


def test_any_changed_byte_fails_the_log_at_its_entry(logged):
    entries = list(logged.log())
    for index, entry in enumerate(entries):
        for field in ("body", "hash"):
            text = getattr(entry, field)
            for at in range(len(text)):
                changed = text[:at] + chr(ord(text[at]) ^ 1) + text[at + 1 :]
                damaged = entry.model_copy(update={field: changed})
                check = check_log([*entries[:index], damaged, *entries[index + 1 :]], [])
                assert (check.ok, check.first_bad) == (False, entry.number)


def test_damage_in_the_database_is_named_whatever_it_makes_of_an_entry(logged):
    # From the last entry to the first, so that each is the first bad one in its turn.
    for number, statement in [
        (7, "UPDATE entry SET number = 9"),
        (6, "UPDATE entry SET hash = 'text'"),
        (5, "DELETE FROM entry"),
        (4, "UPDATE entry SET body = '[]'"),
        (3, "UPDATE entry SET body = CAST(x'ff' AS TEXT) || substr(body, 2)"),
        (2, "UPDATE entry SET body = replace(body, 'owner', 'other')"),
    ]:
        logged.execute(f"{statement} WHERE number = {number}")
        check = logged.verify_log()
        assert (check.ok, check.first_bad) == (False, number)
        assert f"Entry {number} " in check.fault


def test_the_receipts_give_away_a_log_that_was_hashed_again_or_cut_short(logged):
    rewrite(logged, 5, "(owner)", "someone")
    assert check_log(logged.log(), []).ok
    assert "rewritten between entries 5 and 6" in logged.verify_log().fault
    logged.execute("DELETE FROM entry WHERE number > 4")
    assert "cut short: entry 5 is missing" in logged.verify_log().fault
    logged.execute("UPDATE receipt SET envelope = replace(envelope, 'eyJ', 'eyK')")
    with pytest.raises(ProofError, match="stored receipt 1"):
        logged.verify_log()


def test_a_receipt_that_an_auditor_holds_gives_away_a_registry_that_dropped_its_own(logged):
    held = logged.receipt(2)
    rewrite(logged, 5, "(owner)", "someone")
    logged.execute("DELETE FROM receipt WHERE erasure_id = 2")
    assert logged.verify_log().ok
    assert logged.verify_log(held, key=logged.receipt_key().public_key).first_bad == 5


def test_every_write_and_download_leaves_an_entry(registry, rows, tmp_path, no_training):
    token, covered = registry.create_token("auditee", "admin").token, set()
    names = {"dataset": "visits", "model": "risk", "version": 1, "alias": "live", "form": "onnx"}

    def send(route, action, body=None, files=None, **given):
        method, path = route.split()
        seen, path = registry.log_tail(1)[0].number, path.format(**names | given)
        answer = registry.http(method, path, token, json=body, files=files)
        assert answer.is_success, (route, answer.text)
        added = [(one.actor, one.action) for one in registry.log_tail() if one.number > seen]
        assert ("auditee", action) in added, route
        covered.add(route)
        return answer

    def settle():
        eventually(lambda: all(job.finished_at for job in registry.jobs()))

    schema = patients.schema().model_dump(mode="json")
    send("POST /datasets", "dataset.created", {"name": "visits", "schema": schema})
    send("PATCH /datasets/{dataset}/schema", "schema.set", {"add_classes": ["away"]})
    upload = {"files": ("ward", patients.write(tmp_path / "ward", rows).read_bytes())}
    send("POST /datasets/{dataset}/sources", "records.added", files=upload)
    change = {"source": "ward", "expires_at": "2999-01-01"}
    send("PATCH /datasets/{dataset}/sources", "source.changed", change)
    send("PUT /datasets/{dataset}/budget", "privacy.budget_set", {"epsilon": 1})
    send("DELETE /datasets/{dataset}/budget", "privacy.budget_set")
    send("POST /models", "model.created", {"name": "risk", "recipe": SMALL | {"shards": 1}})
    with no_training():
        job = send("POST /models/{model}/train", "job.submitted", {}).json()["id"]
        send("POST /jobs/{job_id}/cancel", "job.cancelled", job_id=job)
    registry.train("risk")
    send("PATCH /models/{model}", "model.changed", {"description": "Readmission"})
    send(f"PATCH {VERSION}", "version.changed", {"description": "The first"})
    send("PUT /models/{model}/aliases/{alias}", "alias.moved", {"version": 1})
    send("DELETE /models/{model}/aliases/{alias}", "alias.removed")
    send(f"POST {VERSION}/verify", "job.submitted")
    registry.add_visits(patients.visits(9, first=900), source="held-out", evaluation=True)
    send(f"POST {VERSION}/impact", "job.submitted", {"most_sources": 0})
    send(f"POST {VERSION}/audit", "job.submitted", {"references": 0})
    registry.create_dataset("notes", {"kind": "text", "task": "generate", "text_column": "text"})
    send("POST /datasets/{dataset}/canaries", "records.added", dataset="notes")
    send(f"POST {VERSION}/plan", "job.submitted", {"shards": [1], "slices": [1]})
    send(f"POST {VERSION}/exports/{{form}}", "job.submitted")
    settle()
    send(f"GET {VERSION}/weights", "version.downloaded")
    send(f"GET {VERSION}/exports/{{form}}/file", "version.downloaded")
    registry.add_visits(patients.visits(9, first=800), dataset="pool")
    send(
        f"POST {VERSION}/distill",
        "job.submitted",
        {"pool": "pool", "recipe": {"arch": "ridge", "buckets": 16}},
    )
    send("POST /models/{model}/close", "model.closed")
    send("POST /models/{model}/open", "model.opened")
    registry.train("risk", seed=1)

    one, two, three = ({"subjects": [row.patient]} for row in rows[:3])
    send("POST /forget", "erasure.accepted", {"dataset": "visits"} | one)
    send("POST /retire", "erasure.accepted", {"dataset": "visits"} | two)
    send("POST /forget/list", "erasure.accepted", {"dataset": "visits", "requests": [three]})
    send("POST /tombstones/lift", "tombstones.lifted", {"dataset": "visits"} | one)
    send(f"POST {VERSION}/successor", "job.submitted")
    settle()
    send("POST /gc", "garbage.collected", {"older_than_days": 0})
    send("POST /backups", "backup.made", {"name": "friday", "passphrase": "a long enough phrase"})
    send("DELETE /backups/{backup_id}", "backup.destroyed", backup_id=1)
    send("POST /webhooks", "webhook.added", {"name": "own", "url": registry.server.url})
    send("DELETE /webhooks/{name}", "webhook.removed", name="own")
    registry.create_dataset("wards", patients.schema())
    send("POST /sites", "site.invited", {"name": "west", "dataset": "wards"})
    send("POST /sites/revoke", "site.revoked", {"name": "west", "dataset": "wards"})
    settle()
    send("POST /tuning", "machine.tuned", {"parts": ["workers"]})
    send("POST /tokens", "token.created", {"name": "guest", "role": "reader"})
    send("DELETE /tokens/{name}", "token.revoked", name="guest")

    paths = httpx.get(f"{registry.server.url}/openapi.json", trust_env=False).json()["paths"]
    routes = {
        f"{verb.upper()} {path.removeprefix('/v1')}" for path in paths for verb in paths[path]
    }
    assert {route for route in routes if not route.startswith("GET")} - covered == ONLY_READ
    assert registry.verify_log().ok
