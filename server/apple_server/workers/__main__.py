"""A worker process: runs one task at a time, and sends back whatever the task yields."""

import ctypes
import gc
import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from multiprocessing.connection import Connection

from apple.errors import AppleError
from apple_server.monitoring.logs import log_to_stderr
from apple_server.workers.messages import Failed, Finished, Stop, TaskError, Yielded

LONG_TASK_SECONDS = 1
"""A shorter one leaves little, and the next is quicker for finding it."""

log = logging.getLogger("apple_server.workers")


def main(descriptor: str, aside: str, *preload: str) -> None:
    log_to_stderr()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    threading.Thread(target=_serve_aside, args=[Connection(int(aside))], daemon=True).start()
    connection = Connection(int(descriptor))
    for module in preload:
        import_module(module)
    gc.freeze()  # or each collection walks all of torch
    try:
        while True:
            started, modules = time.process_time(), len(sys.modules)
            _serve_one(connection)
            if len(sys.modules) > modules:
                gc.collect()  # first, or the task's garbage would be frozen with its imports
                gc.freeze()
            if time.process_time() - started > LONG_TASK_SECONDS:
                _give_back_memory()
    except (EOFError, ConnectionError):
        os._exit(0)


def _serve_one(connection: Connection) -> None:
    """A function of its own, so that no reference to a task's data outlives the task."""
    task = connection.recv()
    if isinstance(task, Stop):  # meant for a task that had just ended
        return
    # As bytes, since an error's traceback keeps the task's tensors alive.
    outcome = pickle.dumps(_run(task, connection))
    _wipe_gpu()
    connection.send_bytes(outcome)


def _run(task: Callable[[], Iterator[object]], connection: Connection) -> Finished | Failed:
    started = time.process_time()
    try:
        for value in task():
            connection.send(Yielded(value))
            if connection.poll():
                break
    except (AppleError, OSError) as error:
        return Failed(error)
    except Exception as error:
        log.exception("A task failed.")
        return Failed(TaskError(type(error).__name__))
    return Finished(time.process_time() - started)


def _wipe_gpu() -> None:
    """Before the task counts as ended. If it fails, the worker ends, and its memory with it."""
    if "torch" in sys.modules:
        from apple_kernels.cuda import leftovers

        leftovers.wipe()


def _give_back_memory() -> None:
    """Allocators keep what was freed, so an idle worker would hold the size of its last table."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc has it
        trim(0)


def _serve_aside(connection: Connection) -> None:
    """Calls that must not wait for the task at hand. If one fails, the worker ends."""
    try:
        while True:
            connection.send(connection.recv()())
    except (EOFError, ConnectionError):
        os._exit(0)
    except Exception:
        log.exception("A call beside a task failed.")
        os._exit(1)


def _die_with_parent() -> None:
    """The parent holds this pipe open and never writes to it, however it comes to its end."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
