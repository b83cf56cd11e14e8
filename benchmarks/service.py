"""`apple serve` as a process of its own."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Service:
    url: str
    token: str
    home: Path
    process: subprocess.Popen[str]

    def workers(self) -> list[int]:
        lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for children in lists for pid in children.read_text().split()]

    def cpu_seconds(self) -> float:
        """Of the server and all its workers, so far."""
        ticks = 0
        for pid in (self.process.pid, *self.workers()):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")


@contextmanager
def serving(home: Path, **settings: str) -> Iterator[Service]:
    """`settings` are APPLE_ variables, in lower case and without that prefix."""
    own = {f"APPLE_{name.upper()}": value for name, value in settings.items()}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("APPLE_")}
    with subprocess.Popen(
        [sys.executable, "-m", "apple_clients", "serve", "--port", "0", "--json"],
        env=inherited | own | {"APPLE_HOME": str(home)},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            announcement = ""
            for line in process.stdout:
                announcement += line
                if line.rstrip().endswith("}"):
                    break
            token = (home / "admin-token").read_text().strip()
            yield Service(json.loads(announcement)["url"], token, home, process)
        finally:
            process.terminate()
