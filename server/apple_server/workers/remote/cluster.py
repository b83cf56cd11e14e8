"""The connection to Ray, and which of its nodes get work."""

import logging
import os
import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from apple.errors import AppleError
from apple_server.storage.blobs import Blobs
from apple_server.workers.messages import Failed, Yielded
from apple_server.workers.remote.admission import require_fit
from apple_server.workers.remote.node import START_SECONDS, Node
from apple_server.workers.remote.worker import RemoteWorker
from apple_server.workers.worker import WorkerLostError

SURVEY_SECONDS = 1.0
AGAIN_SECONDS = 60.0
"""How long a refusal stands while other nodes do the work."""

log = logging.getLogger(__name__)


@dataclass
class _Candidate:
    node: Node
    refusal: Future[str | None]
    since: float = field(default_factory=time.monotonic)

    @property
    def admitted(self) -> bool:
        return self.refusal.done() and not self.node.lost.is_set()

    def is_due(self, patience: float) -> bool:
        """For another try."""
        if not self.refusal.done() or self.admitted:
            return False
        return not self.refusal.result() or time.monotonic() - self.since > patience


class Cluster:
    """It connects at its first use, so that a command which trains nothing never waits for Ray."""

    def __init__(self, address: str, blobs: Blobs, lease_seconds: float) -> None:
        self._address, self._blobs, self._term = address, blobs, lease_seconds
        self._candidates: dict[str, _Candidate] = {}
        self._lock, self._surveyed = threading.Lock(), -SURVEY_SECONDS
        self._threads = ThreadPoolExecutor(32)

    def nodes(self) -> list[Node]:
        """At least one. While any is at work, a newcomer is checked in the background."""
        with self._lock:
            if not self._admitted():
                self._connect()
                self._survey(0)
                wait([one.refusal for one in self._candidates.values()])
            elif time.monotonic() - self._surveyed > SURVEY_SECONDS:
                self._survey(AGAIN_SECONDS)
            if admitted := self._admitted():
                return admitted
            refusals = filter(None, (one.refusal.result() for one in self._candidates.values()))
            reasons = " ".join(refusals) or "None that has a CPU or a GPU answers."
            raise AppleError(f"No node of Ray at {self._address} can be used. {reasons}")

    def close(self) -> None:
        for candidate in list(self._candidates.values()):
            candidate.node.close()
        self._threads.shutdown(cancel_futures=True)

    def _admitted(self) -> list[Node]:
        return [one.node for one in self._candidates.values() if one.admitted]

    def _connect(self) -> None:
        if ray.is_initialized():
            return
        host, _, port = self._address.rpartition(":")
        # These keep Ray's hands off SIGTERM, on which this process puts its jobs back.
        os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"
        init = partial(ray.init, self._address, log_to_driver=False, logging_level=logging.ERROR)
        try:
            # Ray itself would try for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), 10).close()
            self._threads.submit(init).result()
        except (OSError, RuntimeError, ValueError, RayError) as error:
            raise AppleError(
                f"Ray at {self._address} cannot be used: {str(error).rstrip('.')}. "
                "APPLE_RAY_ADDRESS names the head, and this machine must be one of the nodes."
            ) from None

    def _survey(self, patience: float) -> None:
        self._surveyed = time.monotonic()
        listed = {
            one["NodeID"]: one
            for one in ray.nodes()  # type: ignore[no-untyped-call]
            if one["Alive"] and {"CPU", "GPU"} & one["Resources"].keys()
        }
        for gone in self._candidates.keys() - listed.keys():
            self._candidates.pop(gone).node.close()
        for name, one in listed.items():
            if name not in self._candidates or self._candidates[name].is_due(patience):
                node = Node(one, self._term)
                self._candidates[name] = _Candidate(node, self._threads.submit(self._check, node))

    def _check(self, node: Node) -> str | None:
        """Why it is refused."""
        try:
            node.connect()
            worker = RemoteWorker(node, None, ())
            require_fit(partial(_run, worker), self._blobs)
            worker.kill()
        except (AppleError, OSError) as error:
            cause = str(error)
        except Exception as error:
            last = (str(error).strip() or type(error).__name__).splitlines()[-1]
            cause = f"It cannot run this release's workers ({last}). Install the same there."
        else:
            return None
        node.close()
        log.warning("The node %s gets no work. %s", node.name, cause)
        return f"The node {node.name} is refused. {cause}"


def _run(worker: RemoteWorker, task: object) -> Any:
    worker.send(task)
    value = None
    while worker.connection.poll(START_SECONDS):
        message = worker.receive()
        if isinstance(message, Failed):
            raise message.error
        if not isinstance(message, Yielded):
            return value
        value = message.value
    raise WorkerLostError
