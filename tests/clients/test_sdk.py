import resource
import socket
import subprocess
import sys
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from apple.api.erasures import Request
from apple.errors import DataError
from apple_clients import ApiError, AppleError, Client, JobFailed, Unreachable, connection
from apple_clients.files import uploads


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def impostor():
    """Sends half of what it promises for weights, and a web page for anything else."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(502 if "jobs" in self.path else 200)
            self.send_header("Content-Length", "12" if "weights" in self.path else "6")
            self.end_headers()
            self.wfile.write(b"<html>")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        with Client(f"http://127.0.0.1:{server.server_port}") as client:
            yield client
        server.shutdown()


def test_the_sdk_and_the_command_line_import_nothing_heavy():
    code = "import sys, apple_clients.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "apple_clients.client" in loaded
    assert not loaded & {"torch", "pyarrow", "numpy", "fastapi", "apple_server"}


def test_an_unreachable_server_is_named_without_its_password(closed_port):
    url = closed_port.replace("//", "//user:secret@")
    with Client(url) as client, pytest.raises(Unreachable, match="apple serve") as caught:
        client.dataset("visits")
    assert closed_port in str(caught.value)
    assert "secret" not in str(caught.value)


def test_a_url_needs_its_scheme():
    with pytest.raises(AppleError, match="http://HOST:PORT"):
        Client("localhost:8000")


def test_another_kind_of_server_is_a_clear_error(impostor):
    with pytest.raises(Unreachable, match="not as an APPLE registry"):
        impostor.dataset("visits")
    with pytest.raises(ApiError, match="502 Bad Gateway"):
        impostor.job(1)


def test_a_broken_download_leaves_the_older_file_and_no_other(impostor, tmp_path):
    target = tmp_path / "risk.safetensors"
    target.write_bytes(b"older")
    with pytest.raises(Unreachable, match="broke"):
        impostor.download("risk", target)
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_bytes() == b"older"


@pytest.mark.parametrize("ref", ["..", "a/b", "", "risk:", "risk:two", "risk@../x", "a?b", "a:1@b"])
def test_a_name_never_leads_to_another_route(closed_port, ref):
    with Client(closed_port) as client, pytest.raises(ApiError) as caught:
        client.version(ref)
    assert caught.value.status == 422


def test_a_misspelt_setting_is_refused(closed_port):
    with Client(closed_port) as client, pytest.raises(ApiError, match="shardz: there is no such"):
        client.train("risk", shardz=3)


def test_a_proxy_in_the_environment_is_not_used_for_this_machine(server, closed_port, monkeypatch):
    monkeypatch.setenv("http_proxy", closed_port)
    monkeypatch.setenv("no_proxy", "")
    with Client(server.url, server.token) as client:
        assert list(client.datasets()) == []


def test_a_wrong_token_is_told_so_even_in_the_middle_of_a_large_upload(server, tmp_path):
    (tmp_path / "large.csv").write_bytes(b"a,b\n" * 5_000_000)
    with Client(server.url, "wrong") as client, pytest.raises(ApiError) as caught:
        client.add("large", "large.csv", target="b")
    assert caught.value.status == 401


def test_a_folder_is_walked_through_links_but_not_hidden_files_or_circles():
    for name in ("pets/cat/1.png", "pets/.git/config", "elsewhere/2.png"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    Path("pets/dog").symlink_to("../elsewhere")
    Path("pets/cat/again").symlink_to("..")
    for spelling in ("pets", "pets/", "pets/cat/.."):
        assert [file.name for file in uploads([spelling])] == ["pets/cat/1.png", "pets/dog/2.png"]
    with pytest.raises(DataError, match="pest cannot be read"):
        uploads(["pets", "pest"])


def test_a_folder_may_hold_more_files_than_can_be_open(client):
    for number in range(1200):
        path = Path("tiles", "ab"[number % 2], f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), number % 256).save(path)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))
    try:
        added = client.add("tiles", "tiles")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert (added.records, added.schema_.classes) == (1200, ("a", "b"))


def test_lists_follow_their_cursors(client, added, monkeypatch):
    monkeypatch.setattr(connection, "LARGEST_PAGE", 7)
    assert sorted(record.id for record in client.records("visits")) == sorted(
        f"v{number}" for number in range(60)
    )


def test_a_bare_string_is_one_id(client, added):
    client.forget("visits", subjects="17")
    left = {record.subject for record in client.records("visits")}
    assert left & {"1", "7", "17"} == {"1", "7"}


def test_unmatched_ids_keep_their_names_after_the_wait(client, trained):
    erasure = client.forget("visits", subjects=["007", "nobody"])
    assert (erasure.status, erasure.records) == ("done", 2)
    assert [miss.id for miss in erasure.unmatched] == ["nobody"]


def test_a_list_takes_requests_and_dictionaries(client, added):
    requests = [Request(subjects=["7"]), {"subjects": "17", "received_at": date(2026, 3, 1)}]
    first, second = client.forget_list("visits", requests)
    assert (first.status, first.records, second.records) == ("done", 2, 2)
    assert second.deadline.date() == date(2026, 4, 1)


def test_a_replace_returns_once_the_old_record_is_out_of_the_model(client, trained):
    Path("fix.csv").write_text("visit,patient,age,ward,income\nv0,007,19,east,<=50K\n")
    added = client.add("visits", "fix.csv", source="visits.csv", replace=True)
    assert (added.replaced, added.erasure.status) == (1, "done")


def test_a_row_predicts_as_it_does_in_a_file(client, trained):
    Path("one.csv").write_text("age,ward\n61,east\n")
    from_file = client.predict("risk", "one.csv").predictions
    assert client.predict("risk", {"age": np.int64(61), "ward": "east"}).predictions == from_file
    assert client.predict("risk", [{"age": 61, "ward": "east"}]).predictions == from_file


def test_waiting_for_a_cancelled_job_raises(client, added):
    job = client.start_training("slow", device="cpu", epochs=10_000, batch_size=1)
    client.cancel(job.id)
    with pytest.raises(JobFailed, match="cancelled") as caught:
        client.wait(job)
    assert caught.value.job.id == job.id
