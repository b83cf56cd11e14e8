"""What receipts and traces say, against one registry with a history."""

import base64
import json
from dataclasses import dataclass
from html.parser import HTMLParser

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from apple.api.erasures import Erasure
from apple.api.lineage import Trace
from apple.proof.envelopes import ProofError, SigningKey, verify_receipt
from apple_clients import ApiError, Client
from tests.support import patients
from tests.support.registry import SMALL, Registry, eventually, fresh_registry, receipt_of

OPEN, CLOSED, GONE = "clinic-Vq3", "clinic-Zx8", "clinic-Wk5"
ANN, BEN, SPY, KIM, NOBODY = (f"person-{tag}" for tag in ("a1x", "b2y", "s3z", "k4w", "n5v"))
MARKUP = '<script>alert("1")</script> & co'


@dataclass
class History:
    registry: Registry
    reader: Client
    before: Trace
    """Of SPY, while they were in."""
    erasures: dict[str, Erasure]

    def receipt(self, name):
        return receipt_of(self.registry, self.erasures[name].id)


def cohort(source, first, *people):
    rows = patients.visits(30, seed=first, first=first)
    named = [row.but(patient=person) for row, person in zip(rows, people, strict=False)]
    return [row.but(source=source) for row in named + rows[len(named) :]]


@pytest.fixture(scope="module")
def history(crew, tmp_path_factory):
    """risk:1 holds everyone. ANN's forget makes risk:2, SPY's risk:3, and GONE's risk:4."""
    with fresh_registry(crew) as registry:
        registry.add_visits(cohort(OPEN, 0, ANN, ANN, BEN, KIM), label="public")
        registry.add_visits(cohort(CLOSED, 100, SPY, KIM), label="secret")
        registry.add_visits(cohort(GONE, 200), label="public")
        registry.add_visits(cohort("held-out", 300), evaluation=True, label="public")
        registry.train("risk", **SMALL | {"shards": 2, "slices": 2})
        registry.alias("risk:1", "live")
        token = registry.create_token("outsider", "trainer", ["public"]).token
        with Client(registry.server.url, token) as reader:
            reader.weights("risk")
            registry.export("risk", tmp_path_factory.mktemp("exports") / "risk.onnx")
            backup = {"name": "friday", "passphrase": "a long enough phrase"}
            registry.http("POST", "/backups", json=backup).raise_for_status()
            before = registry.trace("visits", subjects=SPY)
            late = {"reference": MARKUP, "received_at": "2020-01-31"}
            erasures = {ANN: registry.forget("visits", subjects=ANN, **late)}
            registry.weights("risk")
            erasures[SPY] = registry.forget(all_datasets=True, subjects=SPY)
            erasures[GONE] = registry.forget("visits", sources=GONE)
            erasures[NOBODY] = registry.forget("visits", subjects=NOBODY)
            registry.weights("risk")
            yield History(registry, reader, before, erasures)


def test_a_receipt_tells_of_the_request_and_of_each_copy(history):
    receipt, copies = history.receipt(ANN), history.receipt(ANN).copies
    assert (receipt.reference, receipt.dataset, receipt.overdue) == (MARKUP, "visits", True)
    assert f"{receipt.received_at:%F} {receipt.deadline:%F}" == "2020-01-31 2020-02-29"
    assert [(one.kind, one.matched, one.tombstone) for one in receipt.selected] == [
        ("subject", True, True)
    ]
    assert [(rows.records, rows.outcome) for rows in copies.rows] == [(2, "destroyed")]
    assert [(v.version, v.outcome, v.successor, v.aliases_moved) for v in copies.versions] == [
        (1, "replaced", 2, ["latest", "live"])
    ]
    old, new = ({s.id for s in history.registry.version(f"risk:{n}").stages} for n in (1, 2))
    checkpoints = [stage for stage in copies.stages if stage.kind == "checkpoint"]
    assert {stage.id for stage in checkpoints} == old - new
    assert {stage.replaced_by for stage in checkpoints} == new - old
    derived = [stage for stage in copies.stages + copies.exports if stage not in checkpoints]
    assert [(stage.kind, stage.place, stage.outcome) for stage in derived] == [
        ("score", "risk:1", "destroyed"),
        ("export", "risk:1", "destroyed"),
    ]
    assert (receipt.stages_destroyed, receipt.stages_rebuilt) == (
        len(old - new) + 2,
        len(new - old),
    )
    assert [(one.version, one.by, one.form) for one in copies.downloads] == [
        (1, "outsider", "safetensors"),
        (1, "(owner)", "onnx"),
    ]
    assert [(one.name, one.outcome) for one in copies.backups] == [("friday", "out_of_reach")]
    assert copies == history.registry.copies(receipt.erasure)


def test_a_receipt_names_downloads_of_versions_revoked_before_but_not_of_other_labels(history):
    copies = history.receipt(SPY).copies
    assert [(v.version, v.revoked_earlier, v.successor) for v in copies.versions] == [
        (1, True, 3),
        (2, False, 3),
    ]
    assert [(one.version, one.by, one.labels) for one in copies.downloads] == [
        (1, "(owner)", ["secret"]),
        (2, "(owner)", ["secret"]),
    ]


def test_a_request_that_matched_nothing_has_a_receipt_that_says_so(history):
    receipt = history.receipt(NOBODY)
    assert (receipt.status, receipt.records, receipt.overdue) == ("no_match", 0, False)
    assert "Nothing matched" in receipt.summary
    assert "A tombstone stands" in receipt.summary
    assert not any(receipt.copies.model_dump(include={"rows", "stages", "versions"}).values())


def test_a_receipt_counts_the_copies_of_what_earlier_erasures_may_have_taken(history):
    """NOBODY may have been in GONE, and was neither ANN nor SPY."""
    copies = history.receipt(NOBODY).copies
    assert copies.earlier_erasures == [history.erasures[GONE].id]
    assert [backup.name for backup in copies.backups] == ["friday"]
    assert [(one.version, one.certain, one.by_earlier_erasure) for one in copies.downloads] == [
        (version, False, True) for version in (1, 1, 2)
    ]
    page = history.registry.receipt(history.erasures[NOBODY].id, html=True)
    assert b"Earlier erasures" in page
    assert b"may hold it: by an earlier erasure" in page
    assert [one.certain for one in history.receipt(GONE).copies.downloads] == [True] * 3


def test_a_receipt_is_a_standard_envelope_that_needs_no_code_of_ours(history):
    envelope = json.loads(history.registry.receipt(1))
    payload, kind = base64.b64decode(envelope["payload"]), b"application/vnd.in-toto+json"
    key = load_pem_public_key(history.registry.receipt_key().public_key.encode())
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    key.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
    statement = json.loads(payload)
    assert statement.keys() == {"_type", "subject", "predicateType", "predicate"}
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["subject"][0]["digest"]


def test_any_changed_byte_fails_a_receipt(history):
    document, key = history.registry.receipt(4), history.registry.receipt_key().public_key
    verify_receipt(document, key)
    # One bit of each byte, and then the changes to which JSON or base 64 might be blind.
    slack = [at - 1 for at in range(len(document)) if document[at] == ord("=")]
    changes = [(at, document[at] ^ 1 << at % 8) for at in range(len(document))]
    changes += [(at, byte) for at in (0, *slack, len(document) - 1) for byte in range(256)]
    changes += [(at, ord("-")) for at in range(len(document)) if document[at] == ord("+")]
    for at, byte in changes:
        if byte != document[at]:
            with pytest.raises(ProofError):
                verify_receipt(document[:at] + bytes([byte]) + document[at + 1 :], key)


def test_another_key_fails_a_receipt_even_under_the_right_key_id(history):
    registry, other = history.registry, SigningKey(bytes(32))
    with pytest.raises(ProofError, match="not signed by this key"):
        verify_receipt(registry.receipt(1), other.public().public_key)
    own = registry.receipt_key()
    forged = other.sign(history.receipt(ANN)).replace(other.public().keyid, own.keyid)
    with pytest.raises(ProofError, match="signature does not match"):
        verify_receipt(forged, own.public_key)


def test_no_id_source_name_or_digest_is_in_a_receipt_its_page_or_the_log(history):
    registry = history.registry
    texts = [entry.body for entry in registry.log()]
    for erasure in history.erasures.values():
        texts.append(base64.b64decode(json.loads(registry.receipt(erasure.id))["payload"]).decode())
        texts.append(registry.receipt(erasure.id, html=True).decode())
    assert sum("<h1>" in text for text in texts) == len(history.erasures)
    digests = [stage.digest for stage in registry.version("risk").stages]
    secrets = [ANN, SPY, NOBODY, OPEN, CLOSED, GONE, "visit-", "patient-", *digests]
    assert [secret for secret in secrets if any(secret in text for text in texts)] == []


def test_the_page_shows_a_reference_as_text_and_loads_nothing(history):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            markup.update([tag, *dict(attributes)])

        def handle_data(self, data):
            texts.append(data)

    markup, texts = set(), []
    Page().feed(history.registry.receipt(1, html=True).decode())
    assert {MARKUP, "outsider", "friday", "overdue", "latest, live"} <= set(texts)
    assert not markup & {"script", "link", "src", "href"}


def test_a_trace_confirms_whose_pseudonym_a_receipt_bears(history):
    ann, ben = history.registry.trace("visits", subjects=[ANN, BEN]).ids
    assert ann.pseudonyms == [history.receipt(ANN).selected[0].pseudonym] != ben.pseudonyms
    assert (ann.records, [(one.erasure, one.tombstone) for one in ann.erasures]) == (0, [(1, True)])
    assert (ben.records, ben.erasures) == (1, [])


def test_a_trace_shows_what_a_forget_then_destroys(history):
    before, copies = history.before, history.receipt(SPY).copies
    assert [(source.name, source.records) for source in before.sources] == [(CLOSED, 1)]
    assert [(one.version, one.aliases) for one in before.versions] == [(1, ["latest", "live"])]
    assert [(one.by, one.form) for one in before.downloads] == [("(owner)", "onnx")]
    assert [one.id for one in before.exports] == [one.id for one in copies.exports] != []
    assert {one.id for one in before.stages} == {
        one.id for one in copies.stages if one.place != "risk:2"
    }


def test_a_trace_shows_only_what_the_caller_is_cleared_for(history):
    whole, part = (
        client.trace(all_datasets=True, subjects=[KIM, SPY])
        for client in (history.registry, history.reader)
    )
    assert ([source.name for source in whole.sources], whole.partial) == ([OPEN, CLOSED], False)
    assert ([source.name for source in part.sources], part.partial) == ([OPEN], True)
    assert [(one.records, len(one.erasures)) for one in whole.ids] == [(2, 0), (0, 1)]
    assert [(one.records, len(one.erasures)) for one in part.ids] == [(1, 0), (0, 0)]
    assert whole.exports
    assert not part.exports
    assert part.stages
    assert "secret" not in part.model_dump_json()


def test_a_version_leads_back_to_its_sources(history):
    def origins(client, ref):
        found = client.origins(ref)
        return {source.name: source.records for source in found.sources}, found.erased

    assert origins(history.registry, "risk@live") == ({OPEN: 28, CLOSED: 29}, 0)
    assert origins(history.registry, "risk:1") == ({OPEN: 28, CLOSED: 29}, 33)
    assert origins(history.reader, "risk:1") == ({OPEN: 28}, 32)


def test_lineage_has_the_exports_that_the_caller_is_cleared_for(history):
    graph = history.registry.lineage()
    names = {node.id: node.name for node in graph.nodes}
    (export,) = (node for node in graph.nodes if node.kind == "export")
    assert (export.name, export.revoked) == ("risk:1 as onnx", True)
    assert [names[edge.start] for edge in graph.edges if edge.end == export.id] == ["risk:1"]
    assert "export" not in {node.kind for node in history.reader.lineage().nodes}


def test_proof_needs_a_token_that_is_cleared_for_all_that_it_covers(history):
    token = history.registry.create_token("junior", "eraser", ["public"]).token
    for path in ("/forget/1/receipt", "/forget/1/copies", "/forget/4/receipt", "/receipts", "/log"):
        assert history.registry.http("GET", path, token).status_code == 403, path


def test_a_list_yields_a_receipt_for_each_person_once_it_has_ended(registry, rows, no_training):
    registry.fit(rows)
    registry.alias("risk:1", "withdrawn")
    people = sorted({row.patient for row in rows})[:6]
    own = [{s.id for s in registry.trace("visits", subjects=person).stages} for person in people]
    assert len(set(map(frozenset, own))) > 2
    requests = [{"subjects": [one], "reference": f"T-{at}"} for at, one in enumerate(people)]

    with no_training():
        first, *_ = erasures = registry.forget_list("visits", requests, wait=False)
        with pytest.raises(ApiError, match="no receipt until it ends") as refusal:
            registry.receipt(first.id)
        assert (refusal.value.status, [refusal.value.problem.job]) == (409, first.jobs)
        eventually(lambda: registry.copies(first.id).rows[0].outcome == "destroyed")
        running = registry.copies(first.id)
        assert {stage.outcome for stage in running.stages} == {"destroyed"}
        assert [version.outcome for version in running.versions] == ["pending"]
        registry.remove_alias("risk", "withdrawn")

    eventually(lambda: len(list(registry.receipts())) == len(people))  # with nobody asking
    receipts = [receipt_of(registry, erasure.id) for erasure in erasures]
    assert [one.reference for one in receipts] == [request["reference"] for request in requests]
    assert [{stage.id for stage in one.copies.stages} for one in receipts] == own
    assert [one.records for one in receipts] == [
        sum(row.patient == person for row in rows) for person in people
    ]
    assert receipts[0].copies.versions[0].aliases_moved == ["latest"]


def test_a_receipt_stays_as_it_was_issued(open_server, registry, rows, tmp_path):
    registry.add_visits(rows)
    erasure = registry.forget("visits", subjects=rows[0].patient)
    issued = registry.receipt(erasure.id)
    registry.lift("visits", subjects=rows[0].patient)
    with Registry(open_server(registry.home), tmp_path) as later:
        assert later.receipt(erasure.id) == issued
        assert receipt_of(later, erasure.id).selected[0].tombstone
    assert [entry.action for entry in registry.log()].count("receipt.issued") == 1


def test_a_relabelling_keeps_its_rows_and_owns_nothing_that_is_trained_later(registry, rows):
    registry.fit(rows, shards=1, slices=1)
    erasure = registry.change_source("visits", "north", label="secret").erasure
    receipt = receipt_of(registry, registry.wait_for_erasure(erasure).id)
    assert [one.outcome for one in receipt.copies.rows] == ["kept"]
    assert "No tombstone" in receipt.summary
    registry.train("risk")
    assert registry.copies(erasure.id) == receipt.copies


def test_a_receipt_carries_the_alert_of_a_successor_that_got_worse(registry, rows):
    registry.add_visits(cohort("held-out", 300), evaluation=True)
    registry.fit(rows, shards=1, slices=1, epochs=40)
    erasure = registry.forget("visits", records=[r.visit for r in rows if r.outcome == "stay"])
    assert receipt_of(registry, erasure.id).alerts == erasure.alerts != []


def test_a_download_of_a_version_that_a_restore_lost_is_named_as_uncertain(registry):
    registry.create_dataset("visits", patients.schema())
    registry.execute(
        "INSERT INTO lostdownload (dataset_id, model, version, last_erasure, by, labels, form, at) "
        "VALUES (1, 'risk', 7, 0, 'partner', '[]', 'onnx', '2026-01-01 00:00:00')"
    )
    erasure = registry.forget("visits", subjects=NOBODY)
    (download,) = receipt_of(registry, erasure.id).copies.downloads
    assert (download.version, download.by, download.certain) == (7, "partner", False)
    assert b"lost in a restore" in registry.receipt(erasure.id, html=True)
