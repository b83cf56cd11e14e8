import os
import signal
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from tests.support import patients
from tests.support.registry import SMALL, Registry, twin_weights


@pytest.fixture
def registry(server, tmp_path):
    with Registry(server, tmp_path) as connected:
        yield connected


@pytest.fixture
def rows():
    return patients.visits(120)


@pytest.fixture
def twin(crew):
    return lambda rows, schema=None, **recipe: twin_weights(crew, rows, SMALL | recipe, schema)


@pytest.fixture
def no_training(crew):
    """Pauses the trainers, so that a test can look at what holds while a job waits for them."""
    return partial(paused, crew.trainers[crew.device("auto")])


@contextmanager
def paused(pool):
    pool.warm()
    pids = pool.pids()
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in set(pids) & set(pool.pids()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
