"""What can be known of the container files with no Docker engine."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from typer.main import get_command

from apple_clients.cli.app import app
from apple_server.settings import Settings
from apple_server.storage.bucket import Bucket
from apple_server.storage.places import MARK
from apple_server.storage.postgres.connections import Address
from tests.support.services import program, seaweed

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def services():
    command = [
        program("docker-compose"),
        "--file",
        ROOT / "compose.yaml",
        "config",
        "--format=json",
    ]
    variables = os.environ | {"POSTGRES_PASSWORD": "one", "S3_SECRET": "other"}
    return json.loads(subprocess.check_output(command, env=variables))["services"]


@pytest.mark.parametrize("name", ["service", "worker"])
def test_apple_understands_its_command_and_its_variables(services, name, monkeypatch):
    word, *options = services[name]["command"]
    get_command(app).commands[word].make_context(word, options)
    variables = services[name]["environment"]
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    settings = Settings()
    ours = {key.removeprefix("APPLE_").lower() for key in variables if key.startswith("APPLE_")}
    assert ours <= settings.model_fields_set

    assert Address(settings.database_url.get_secret_value()).place == "postgresql://postgres/apple"
    assert variables["PGPASSWORD"] == services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    options = dict(Bucket.at(settings.blob_url.get_secret_value()).options)
    assert options["secret_access_key"] == services["s3"]["environment"]["AWS_SECRET_ACCESS_KEY"]
    mounted = {Path(volume["target"]) for volume in services[name]["volumes"]}
    assert mounted == {settings.keys, settings.journal.parent}
    assert all(str(folder) in (ROOT / "Dockerfile").read_text() for folder in mounted)


def test_the_s3_server_as_it_is_started_there_takes_a_first_blob(services, monkeypatch):
    """Nothing makes the bucket, so the first write must."""
    own, variables = services["s3"], services["service"]["environment"]
    health = httpx.URL(own["healthcheck"]["test"][-1])

    def is_healthy(server):
        with suppress(httpx.TransportError):
            return httpx.get(health.copy_with(port=server.port), trust_env=False).is_success

    with seaweed(own["command"], is_healthy, **own["environment"]) as server:
        for variable in own["environment"]:
            monkeypatch.setenv(variable, variables[variable])
        url = variables["APPLE_BLOB_URL"].replace(f"s3:{health.port}", f"127.0.0.1:{server.port}")
        bucket = Bucket.at(url)
        assert bucket.get(MARK) is None
        bucket.put(MARK, b"seal")
        assert bucket.get(MARK) == b"seal"
        assert server.request("GET").status_code == 403
