"""Real `apple` processes: signals, terminals, pipes, and the folder with no server."""

import json
import os
import pty
import re
import signal
import time

import pytest

from apple_clients import Client


def finish(process, status=0):
    out, err = process.communicate(timeout=120)
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out, err


def read_until(descriptor, words):
    seen = ""
    while words not in seen:
        more = os.read(descriptor, 4096)
        assert more, seen
        seen += more.decode(errors="replace")
    return seen


def test_a_folder_needs_no_server_and_can_be_served_later(spawn, visits):
    out, _ = finish(spawn("add", "visits", visits, "--target", "income", "--json"))
    assert json.loads(out)["records"] == 60

    server = spawn("serve", "--port", 0, "--json")
    listening = json.loads(read_until(server.stdout.fileno(), "}\n"))
    with Client(listening["url"], listening["token"]) as client:
        assert client.dataset("visits").records == 60
    os.killpg(server.pid, signal.SIGINT)
    assert finish(server) == ("", "")


def test_ctrl_c_cancels_a_training(spawn, at_server, client, added):
    training = spawn("train", "slow", "--epochs", 10_000, "--batch-size", 1, "--device", "cpu")
    while training.poll() is None and not any(job.stages_to_do for job in client.jobs()):
        time.sleep(0.05)
    time.sleep(0.2)
    os.killpg(training.pid, signal.SIGINT)
    _, err = finish(training, status=130)
    assert "job 1 is cancelled" in err
    assert client.job(1, wait=30).status == "cancelled"


def test_ctrl_c_leaves_an_erasure_to_go_on(apple, client, trained, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Client, "wait_for_erasure", interrupt)
        outcome = apple("forget", "visits", "--subject", "7", "--yes", status=130)
    assert "goes on" in outcome.err
    advice = re.search("`apple (.*)`", outcome.err)[1]
    assert "Erased 2 records" in apple(*advice.split()).out


def test_on_a_terminal_forget_shows_the_plan_asks_and_shows_progress(spawn, at_server, trained):
    terminal, its_end = pty.openpty()
    forget = spawn("forget", "visits", "--subject", "7", "--json", stdin=its_end, stderr=its_end)
    os.close(its_end)
    assert "Would erase 2 records" in read_until(terminal, "[y/N]")
    os.write(terminal, b"y\n")
    read_until(terminal, "Erasing")
    assert json.loads(forget.communicate(timeout=60)[0])["status"] == "done"
    os.close(terminal)


@pytest.mark.long
def test_on_a_terminal_the_demo_ends_with_a_link_that_logs_in(spawn, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    terminal, its_end = pty.openpty()
    demo = spawn("demo", stdin=its_end, stdout=its_end)
    os.close(its_end)
    url, token = re.search(r"(http\S+)/#token=(\S+)", read_until(terminal, "its data")).groups()
    with Client(url, token) as client:
        assert [one.status for one in client.versions("heart")] == ["ready", "revoked", "revoked"]
        assert client.forget("hospitals", subjects=["zurich-007"]).records == 1
    os.killpg(demo.pid, signal.SIGINT)
    finish(demo)
    os.close(terminal)
    assert list(tmp_path.glob("apple-demo-*")) == []


def test_forget_does_not_wait_for_ever_on_a_silent_pipe(spawn, at_server, added):
    forget = spawn("forget", "visits", "--subject", "7")
    assert forget.wait(timeout=30) == 1
    assert "--yes" in forget.stderr.read()


def test_a_reader_that_leaves_early_causes_no_noise(spawn, at_server, added):
    records = spawn("records", "visits", "--json")
    records.stdout.close()
    assert records.stderr.read() == ""
