"""One registry on several "machines": each has its own home, and all share the four stores."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest import mock

from apple_clients import Client
from apple_server.serving import embedded
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from tests.support.backups import PASSPHRASE
from tests.support.registry import Registry


class Cluster(ExitStack):
    """Each method takes variables that replace the usual ones for that machine."""

    def __init__(self, stores, folder, crew):
        super().__init__()
        self.stores, self.folder, self._crew = stores, folder, crew
        self.keys, self.journal = folder / "shared" / "keys", folder / "shared" / "journal"
        self._homes = (folder / f"machine-{number}" for number in count())

    def variables(self, **changes):
        own = {"APPLE_HOME": next(self._homes), "APPLE_KEYS": self.keys}
        chosen = self.stores.variables | own | {"APPLE_JOURNAL": self.journal} | changes
        return {name: str(value) for name, value in chosen.items()}

    @contextmanager
    def machine(self, **changes):
        with mock.patch.dict(os.environ, self.variables(**changes)):
            yield

    def service(self, sites=False, **changes):
        """In a thread of this process, with connections of its own. Gives its client."""
        with self.machine(**changes):
            server = self.enter_context(embedded(None, self._crew, sites))
        return self.enter_context(Registry(server, f"{server.home}-files"))

    def store(self, **changes):
        with self.machine(**changes):
            store = Store(load_settings())
        self.enter_context(closing(store.db))
        return store

    def worker(self, **changes):
        """A real `apple worker`. It is starting when this returns."""
        variables = os.environ | {"APPLE_WORKERS": "1"} | self.variables(**changes)
        return self.enter_context(closing(Worker(variables)))

    def restore(self, backup, journal=None, **changes):
        with self.machine(**changes):
            return Client.restore(backup, PASSPHRASE, journal=journal)


class Worker:
    def __init__(self, variables):
        command = [sys.executable, "-m", "apple_clients", "worker"]
        self.process = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    def up(self):
        assert "takes the jobs" in self.process.stdout.readline()
        return self

    def stall(self):
        """Its pools stop, so that it holds its next job for as long as it lives."""
        for pid in descendants(self.process.pid):
            os.kill(pid, signal.SIGSTOP)

    def close(self):
        """kill -9, of it and of its pools."""
        if self.process.poll() is None:
            for pid in [self.process.pid, *descendants(self.process.pid)]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()


def descendants(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, children.read_text().split()):
                yield from (child, *descendants(child))
