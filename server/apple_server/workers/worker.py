"""A worker process, as its pool sees it."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

from apple_server.workers.messages import Failed, Finished, Yielded

ANSWER_SECONDS = 20.0
"""How long a call beside a task may take before its process is killed."""
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

Value = TypeVar("Value")


class WorkerLostError(Exception):
    pass


class Worker:
    def __init__(self, preload: tuple[str, ...], variables: dict[str, str] | None = None) -> None:
        (ours, theirs), (aside, their_aside) = socket.socketpair(), socket.socketpair()
        with theirs, their_aside:
            descriptors = theirs.fileno(), their_aside.fileno()
            # -P: a folder named like one of our packages in the user's directory is not imported.
            command = [sys.executable, "-P", "-m", "apple_server.workers", *map(str, descriptors)]
            self.process = subprocess.Popen(
                [*command, *preload],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=os.environ | ONE_THREAD | (variables or {}),
                process_group=0,  # Ctrl-C is for the parent, which stops its workers in order
            )
        self.connection = Connection(ours.detach())
        self._aside, self._asking = Connection(aside.detach()), threading.Lock()

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def send(self, message: object) -> None:
        try:
            self.connection.send(message)
        except OSError:
            raise WorkerLostError from None

    def receive(self) -> Yielded | Finished | Failed:
        try:
            message: Yielded | Finished | Failed = self.connection.recv()
        except (EOFError, OSError):
            raise WorkerLostError from None
        return message

    def ask(self, call: Callable[[], Value]) -> Value:
        """Beside its task. If there is no answer, the process is gone when this raises."""
        with self._asking:
            with suppress(EOFError, OSError):
                self._aside.send(call)
                if self._aside.poll(ANSWER_SECONDS):
                    answer: Value = self._aside.recv()
                    return answer
            self.process.kill()
            self.process.wait()
        raise WorkerLostError

    def wind_down(self, deadline: float) -> bool:
        """Whether its task ended in time, so that it can take another."""
        with suppress(WorkerLostError):
            while self.connection.poll(max(0, deadline - time.monotonic())):
                if not isinstance(self.receive(), Yielded):
                    return True
        return False

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.connection.close()
        with self._asking:
            self._aside.close()
