"""`apple serve` as a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile

from apple_server.serving import Endpoint


@contextmanager
def served(folder, **environment):
    """Its home and its `log` are in the folder."""
    command = [
        sys.executable,
        "-m",
        "apple_clients",
        "serve",
        "--port=0",
        "--site-port=0",
        "--json",
    ]
    inherited = os.environ.get("PYTHONPATH")
    if inherited and "PYTHONPATH" in environment:
        environment["PYTHONPATH"] += os.pathsep + inherited
    settings = os.environ | {"APPLE_HOME": str(folder / "home"), "APPLE_WORKERS": "1"} | environment
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            command, env=settings, text=True, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            told = "".join(takewhile("}\n".__ne__, process.stdout))
            assert "token" in told, (folder / "log").read_text()
            listening = json.loads(told + "}")
            yield Endpoint(listening["url"], listening["token"], folder / "home")
        finally:
            process.terminate()
