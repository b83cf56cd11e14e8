"""Runs one operation on a registry with a fault at its nth step.

As a program it is a process that has imported everything, and forks a server and its workers for
each order that it reads. That makes a real kill -9 cheap enough to try at every step.
"""

import gc
import json
import os
import signal
import socket
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from itertools import count
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from sqlmodel import Session

from apple_server.serving import embedded
from apple_server.storage.blobs import Blobs
from apple_server.storage.database import Database
from apple_server.storage.keys import Keys
from apple_server.tasks import training
from apple_server.workers import __main__ as worker_program
from apple_server.workers import pool
from apple_server.workers.crew import Crew
from tests.support import patients
from tests.support.head_start import shared_routes
from tests.support.registry import SMALL, Registry

PLANTED = "planted-Zq7"
RECIPE = SMALL | {"shards": 2, "slices": 2}
ROWS = patients.visits(30)
MARKED = [*ROWS, ROWS[0].but(source="leaving", visit="v", patient="person", ward=PLANTED)]

# Each gives, once it is acknowledged, a function that waits for its end.
OPERATIONS = {
    "add": lambda registry: registry.add_visits(MARKED) and (lambda: None),
    "train": lambda registry: _then(
        registry.wait, registry.start_training("risk", device="cpu", **RECIPE)
    ),
    "forget": lambda registry: _then(
        registry.wait_for_erasure, registry.forget("visits", subjects=["person"], wait=False)
    ),
}
STEPS = [
    (Session, "commit"),
    (Keys, "put"),
    (Blobs, "delete"),
    (Database, "vacuum"),
    (Database, "scrub"),
]


def _then(wait, what):
    return lambda: wait(what)


@contextmanager
def fault_at(number, fault, steps=STEPS):
    """Calls `fault`, with the step's owner, just before the step. Tells whether it got there."""
    taken, outcome = count(), SimpleNamespace(reached=False)

    def watched(step):
        def take(owner, *arguments):
            if next(taken) == number:
                outcome.reached = True
                fault(owner)
            return step(owner, *arguments)

        return take

    with ExitStack() as patches:
        for owner, name in steps:
            patches.enter_context(mock.patch.object(owner, name, watched(getattr(owner, name))))
        yield outcome


class ForkedWorker(pool.Worker):
    def __init__(self, _):
        ours, theirs = socket.socketpair()
        self._aside, their_aside = Pipe()
        self._asking = threading.Lock()
        if not (pid := os.fork()):
            ours.close()
            threading.Thread(target=worker_program._serve_aside, args=[their_aside]).start()
            connection = Connection(theirs.detach())
            while True:
                worker_program._serve_one(connection)
        theirs.close()
        self.process = SimpleNamespace(pid=pid, poll=lambda: None)
        self.connection = Connection(ours.detach())


def _say(line):
    """In one write, so that a kill never leaves half a line."""
    os.write(sys.stdout.fileno(), f"{line}\n".encode())


def _serve_until_killed(home, operation, number):
    os.setpgid(0, 0)
    if operation == "train":  # a commit for each stage, as in a long one; a forget's are bundled
        training.BUNDLE_SECONDS = 0
    with mock.patch.object(pool, "Worker", ForkedWorker):
        crew = Crew(2)
        for workers in (crew.readers, crew.cutters, crew.trainers["cpu"]):
            workers.warm()
    crew.has_cuda = False

    def die(_=None):
        os.killpg(0, signal.SIGKILL)

    with (
        embedded(home, crew) as server,
        Registry(server, tempfile.mkdtemp(dir=home.parent)) as registry,
        fault_at(number, die),
    ):
        wait = OPERATIONS[operation](registry)
        _say("acknowledged")
        wait()
        _say("ended")
        die()


def main():
    import apple.models.dense.model  # noqa: F401

    shared_routes().start()
    gc.freeze()  # or each fork's collections would walk, and so copy, all that was imported
    for order in sys.stdin:
        home, operation, number = json.loads(order)
        if not (pid := os.fork()):
            _serve_until_killed(Path(home), operation, number)
        _say(f"exit {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}")


if __name__ == "__main__":
    main()
