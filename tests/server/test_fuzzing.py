"""Schemathesis, against a server of the test's own that holds data and can call nobody.

APPLE_TEST_FUZZING replaces the options of the short run, as in "--max-examples=100 --seed=7".
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from apple_clients.errors import ApiError
from tests.support import patients
from tests.support.registry import SMALL, Registry, eventually
from tests.support.serving import served

SHORT = "--phases=fuzzing --max-examples=4 --seed=1"
# For the server and each process that it starts. A name is not even looked up.
NO_CALLS = """
import socket, sys

def refuse(event, arguments):
    is_call = event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX
    if is_call or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise PermissionError("this server calls nobody")

sys.addaudithook(refuse)
"""


@pytest.fixture
def seeded(tmp_path, rows, request):
    (tmp_path / "sitecustomize.py").write_text(NO_CALLS)
    settings = {
        "PYTHONPATH": str(tmp_path),
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "hub"),
        "APPLE_MAX_MODEL_WEIGHTS": "20000000",
    }
    if request.config.getoption("--on-cluster"):
        from tests.support.services import Stores

        settings |= Stores.new(*map(request.getfixturevalue, ("postgres", "s3"))).variables
    with served(tmp_path, **settings) as server, Registry(server, tmp_path) as registry:
        registry.add_visits(patients.visits(30, first=500), dataset="pool")
        registry.add_visits(rows[:20], source="held-out", evaluation=True)
        registry.add_visits(rows[20:])
        registry.train("risk", "visits", **SMALL)
        registry.alias("risk", "live")

        # The forget is an event, which shows that not even a port of this test's is reached.
        with socket.create_server(("127.0.0.1", 0)) as own:
            registry.add_webhook("own", f"http://127.0.0.1:{own.getsockname()[1]}")
            registry.forget("visits", subjects=["patient-17"])
            eventually(lambda: "calls nobody" in str(next(registry.webhooks()).error))
        yield server


@pytest.mark.long
def test_no_generated_request_gets_a_5xx(seeded, tmp_path):
    with Registry(seeded, tmp_path) as registry, pytest.raises(ApiError, match="cannot reach"):
        registry.tune("forgets")
    outcomes = tmp_path / "outcomes"
    settings = {
        "APPLE_URL": seeded.url,
        "APPLE_TOKEN": seeded.token,
        "FUZZING_OUTCOMES": str(outcomes),
        "SCHEMATHESIS_HOOKS": str(Path(__file__).parents[1] / "support" / "fuzzing.py"),
        "no_proxy": "*",
    }
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{seeded.url}/openapi.json"),
        f"--header=Authorization: Bearer {seeded.token}",
        "--checks=not_a_server_error",
        "--suppress-health-check=all",
        "--generation-database=none",
        "--generation-with-security-parameters=false",
        "--request-timeout=120",
        "--warnings=off",
        "--no-shrink",
        *os.environ.get("APPLE_TEST_FUZZING", SHORT).split(),
    ]
    run = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert run.returncode == 0, f"{run.stdout}{run.stderr}{(tmp_path / 'log').read_text()[-9000:]}"

    answers = [line.rsplit(" ", 1) for line in outcomes.read_text().splitlines()]
    assert max(status for _, status in answers) < "500"
    paths = httpx.get(f"{seeded.url}/openapi.json", trust_env=False).json()["paths"]
    operations = {f"{verb.upper()} {path}" for path in paths for verb in paths[path]}
    assert {operation for operation, _ in answers} == operations
    succeeded = {operation for operation, status in answers if status < "300"}
    assert len(succeeded) > 0.6 * len(operations), sorted(operations - succeeded)
