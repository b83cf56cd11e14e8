"""The README's examples run as they are written."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.manual import README, ROOT, page

LINES = page(README).script_lines
MAKES = [line for line in LINES if line.startswith("make ")]


def test_ci_runs_its_make_commands():
    run = [line.partition(" <")[0] for line in (ROOT / ".ci/run").read_text().splitlines()]
    assert "make test" in MAKES
    assert [line for line in MAKES if line not in run] == []


@pytest.mark.long
def test_its_other_commands_run_in_a_shell(server, client, tmp_path):
    """They go to a server, since on a folder each would start workers of its own."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    own = {name: text for name, text in os.environ.items() if not name.startswith("APPLE_")}
    script = "\n".join(line for line in LINES if line not in MAKES)

    shell = subprocess.run(
        ["bash", "-exc", script],
        cwd=tmp_path,
        env=own | {"APPLE_URL": server.url, "APPLE_TOKEN": server.token},
        input="y\n",
        text=True,
        capture_output=True,
    )

    assert shell.returncode == 0, shell.stdout + shell.stderr
    assert [erasure.records for erasure in client.erasures()] == [1]
    assert json.loads((tmp_path / "receipt.json").read_text())["signatures"]
