import io
import json
import os
import random
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest

from apple_clients.cli import main
from apple_server import serving


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def own_surroundings(monkeypatch, tmp_path):
    """No test may reach the registry of whoever runs it."""
    for name in ("FORCE_COLOR", *(name for name in os.environ if name.startswith("APPLE_"))):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("APPLE_HOME", str(tmp_path / "apple-home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command line in this process. It must exit with `status`."""

    def run(*arguments, stdin="", status=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        capsys.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome
        assert "A fault in APPLE itself" not in outcome.err
        return outcome

    return run


@pytest.fixture
def warm_workers(crew, monkeypatch):
    """Folders opened in this process borrow the shared workers, which saves seconds each."""
    monkeypatch.setattr(serving, "embedded", partial(serving.embedded, crew=crew))


@pytest.fixture
def at_server(server, monkeypatch):
    monkeypatch.setenv("APPLE_URL", server.url)
    monkeypatch.setenv("APPLE_TOKEN", server.token)


@pytest.fixture
def apple(command, at_server):
    return command


@pytest.fixture
def spawn():
    """Starts a real `apple` process, in a group of its own as a shell would."""
    started = []
    # Tests that run in the background ignore Ctrl-C, and a process would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(*arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        line = [sys.executable, "-m", "apple_clients", *map(str, arguments)]
        started.append(subprocess.Popen(line, text=True, process_group=0, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            if process.poll() is None:
                os.killpg(process.pid, 9)


@pytest.fixture
def visits(tmp_path):
    """Sixty visits of thirty patients, whose ids only survive as text."""
    chance = random.Random(0)
    patients = ["007", "7", "NA", "1", "17", *(f"p{number}" for number in range(25))]
    lines = ["visit,patient,age,ward,income"]
    for number, patient in enumerate(patients * 2):
        age, ward = chance.randrange(20, 90), chance.choice(["east", "west"])
        lines.append(f"v{number},{patient},{age},{ward},{'>50K' if age > 55 else '<=50K'}")
    path = tmp_path / "visits.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def added(client, visits):
    return client.add(
        "visits", visits, target="income", id_column="visit", subject_column="patient"
    )


@pytest.fixture
def trained(client, added):
    return client.train("risk", device="cpu", arch="linear", shards=2, slices=2, epochs=2)
