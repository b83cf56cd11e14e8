"""A process that has loaded Flower and never sees a letter. Each SuperLink is a fork of it.

Loading takes over a second, and every forget needs a new SuperLink.
"""

import gc
import os
import resource
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

START, END = b"s", b"e"
SETTINGS = {
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_TELEMETRY_ENABLED": "0",
    "MALLOC_MMAP_THRESHOLD_": str(2**23),  # fresh pages for each copy of a body are slow
    "MALLOC_TRIM_THRESHOLD_": str(2**25),
    "OMP_NUM_THREADS": "1",  # a process with threads cannot be forked safely
    "OPENBLAS_NUM_THREADS": "1",
}


class Template:
    """Has one SuperLink at a time. Its methods raise `OSError` once it has died."""

    def __init__(self, folder: Path, listener: socket.socket) -> None:
        # The user's own settings could give Flower a database, or a collector for traces.
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("FLWR_", "OTEL_"))}
        self._child: int | None = None
        self._line, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), listener.fileno()]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=kept | SETTINGS | {"FLWR_HOME": str(folder / "home")},
                process_group=0,  # Ctrl-C is for the parent
            )

    def start_superlink(self) -> tuple[int, socket.socket]:
        """Gives its process id and a line to it."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self._line, [START], [theirs.fileno()])
            self._child = self._reply()
            return self._child, ours.dup()

    def end_superlink(self) -> None:
        """Returns once its process is gone."""
        self._line.sendall(END)
        self._reply()
        self._child = None

    def interrupt(self) -> None:
        """From another thread: makes a call that waits raise."""
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._line.close()
        # An orphan cannot be waited for, but its command line goes when its memory does.
        with suppress(OSError):
            while self._child and Path(f"/proc/{self._child}/cmdline").read_bytes():
                time.sleep(0.005)

    def _reply(self) -> int:
        if not (reply := self._line.recv(4, socket.MSG_WAITALL)):
            raise ConnectionError("the SuperLink's template has ended")
        return int.from_bytes(reply)


def main(line: socket.socket, listener: socket.socket) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would put letters on a disk
    from apple_flower.superlink import SuperLink

    superlink = SuperLink()
    gc.freeze()
    # The line also ends when the parent does, however that comes about.
    while descriptors := socket.recv_fds(line, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as end:
            if not (child := os.fork()):
                try:
                    line.close()
                    superlink.serve(listener, end)
                except BaseException as error:
                    # Not its text, which could quote a message.
                    traceback.print_tb(error.__traceback__)
                    print(type(error).__name__, file=sys.stderr)
                os._exit(1)
        try:
            line.sendall(child.to_bytes(4))
            line.recv(1)
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        line.sendall(child.to_bytes(4))


if __name__ == "__main__":
    with suppress(ConnectionError):
        main(*(socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:]))
    os._exit(0)
