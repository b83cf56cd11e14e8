"""A worker process on a node, as its pool sees it."""

import pickle
import threading
from collections.abc import Callable
from multiprocessing import Pipe

from apple_server.workers.messages import Stop, Yielded
from apple_server.workers.remote.node import Node
from apple_server.workers.remote.sealing import Seal
from apple_server.workers.worker import Value, Worker, WorkerLostError


class RemoteWorker(Worker):
    """While it has a task, a thread feeds its connection as a local process would."""

    def __init__(self, node: Node, gpu: int | None, preload: tuple[str, ...]) -> None:
        self.node, self.gpu = node, gpu
        self._pid: int = node.call("start", preload, gpu)
        self.connection, self._feed = Pipe(duplex=False)
        self._stopping = self._working = False

    @property
    def pid(self) -> int:
        """On its node."""
        return self._pid

    @property
    def is_alive(self) -> bool:
        return not (self.node.lost.is_set() or self._pid in self.node.dead)

    def send(self, message: object) -> None:
        self._stopping = isinstance(message, Stop)
        if not self._stopping:
            task, self._working = pickle.dumps(message), True
            threading.Thread(target=self._relay, args=[task], daemon=True).start()

    def ask(self, call: Callable[[], Value]) -> Value:
        raise TypeError("A remote worker keeps nothing, so it is asked nothing.")

    def kill(self) -> None:
        try:
            self.node.call("kill", self._pid)
        except WorkerLostError:
            if self._working:
                self.node.outlast()
        self.connection.close()

    def _relay(self, task: bytes) -> None:
        try:
            last = self._converse(task)
            self.node.call("end", self._pid)
            self._working = False
            self._feed.send_bytes(last)
        except Exception:  # whatever it was, the pool must hear that the worker is lost
            self._feed.close()

    def _converse(self, task: bytes) -> bytes:
        """Gives the message that ends the task. The key lives no longer than this call."""
        seal, stopped = Seal(), False
        seal.accept(self.node.call("begin", self._pid, seal.offer))
        self.node.call("send", self._pid, seal.close(task))
        while True:
            stop = self._stopping and not stopped
            stopped |= stop
            if sealed := self.node.call("receive", self._pid, stop):
                message = seal.open(sealed)
                if not isinstance(pickle.loads(message), Yielded):
                    return message
                self._feed.send_bytes(message)
