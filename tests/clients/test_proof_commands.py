"""apple receipt, copies, log and trace"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

OFFLINE = """
import sys
from apple_clients.cli import main
status = main(["receipt", "verify", "receipt.json", "--key", "key.pem"])
sys.exit(status or sorted({"torch", "apple_server"} & sys.modules.keys()) or 0)
"""


def test_from_a_trace_to_a_receipt_that_verifies_offline(apple, client, trained, monkeypatch):
    client.weights("risk")
    traced = apple("trace", "--subject", "007").out
    assert all(part in traced for part in ("2 records", "visits.csv", "risk:1", "(owner)"))
    assert "visits.csv" in apple("trace", "risk:1").out
    client.forget("visits", subjects="007", reference="T-1")
    assert "replaced by risk:2, with latest" in apple("copies", 1).out

    apple("receipt", "get", 1, "-o", "receipt.json")
    apple("receipt", "key", "-o", "key.pem")
    assert apple("receipt", "get", 1).out == Path("receipt.json").read_text()
    assert apple("receipt", "get", 1, "--json").json == json.loads(client.receipt(1))
    verified = apple("receipt", "verify", "receipt.json", "--key", "key.pem", "--json").json
    assert verified["digest"] in apple("receipt", "get", 1, "--html").out
    confirmed = apple("trace", "visits", "--subject", "007").out
    assert verified["receipt"]["selected"][0]["pseudonym"] in confirmed
    assert "erasure 1 (T-1)" in confirmed
    for key in (apple("receipt", "key").out, apple("receipt", "key", "--json").out):
        apple("receipt", "verify", "receipt.json", "--key", key)

    monkeypatch.delenv("APPLE_URL")
    offline = subprocess.run([sys.executable, "-c", OFFLINE], capture_output=True, text=True)
    assert (offline.returncode, offline.stderr) == (0, "")
    assert "signed by this key" in offline.stdout
    assert not Path("apple-home").exists()


def test_a_range_of_receipts_goes_into_a_folder_and_anchors_the_log(apple, client, server):
    client.create_dataset("visits")
    client.forget_list("visits", [{"subjects": [person]} for person in "abcd"])
    apple("receipt", "get", "1-2", 4, "-o", "march")
    held = sorted(Path("march").iterdir())
    assert [path.read_bytes() for path in held] == [client.receipt(id) for id in (1, 2, 4)]
    apple("receipt", "get", 3, "--html", "-o", "march")
    assert "Nothing matched" in Path("march/receipt-3.html").read_text()
    assert "erasure.accepted" in apple("log", "list").out
    assert "is whole" in apple("log", "verify", *held).out

    with closing(sqlite3.connect(server.home / "registry.db", 60)) as database, database:
        database.execute("UPDATE entry SET body = 'x' || body WHERE number = 2")
    assert "Entry 2 was changed" in apple("log", "verify", status=1).out
    assert apple("log", "verify", "--json", status=1).json["first_bad"] == 2
    assert "damaged" in apple("log", "list", "--all").out


def test_mistakes_are_answered_with_their_remedy(apple):
    Path("page.html").write_text("<!doctype html>")
    apple("receipt", "key", "-o", "key.pem")
    for line, status, words in [
        ("receipt get 9", 1, "no erasure 9"),
        ("receipt get 3-1 -o out", 2, "range such as"),
        ("receipt get 1-3", 2, "-o FOLDER"),
        ("receipt verify page.html --key key.pem", 1, "HTML form is not signed"),
        ("receipt verify page.html --key page.html", 1, "not an Ed25519 public key"),
        ("receipt verify absent --key key.pem", 1, "cannot be read"),
        ("log verify page.html", 1, "Your receipt 1 of 1"),
        ("trace", 2, "--subject"),
    ]:
        assert words in apple(*line.split(), status=status).err
