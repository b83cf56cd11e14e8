"""Small tasks, which a worker can import without torch."""

import os
import time

from apple_server.workers.kept import kept_names


def where(started, others):
    """It ends only once all the others have started too."""
    (started / str(os.getpid())).touch()
    while len(list(started.iterdir())) <= others:
        time.sleep(0.01)
    yield os.getppid(), os.environ["CUDA_VISIBLE_DEVICES"]


def endless():
    yield os.getpid()
    time.sleep(600)


def counting():
    while True:
        yield os.getpid()
        time.sleep(0.01)


def echo(value):
    yield value


def failing(value):
    yield
    raise KeyError(value)


def kept():
    yield kept_names()
