"""Backups that are cheap to open, and restores that borrow the warm workers."""

from contextlib import contextmanager
from functools import partial
from unittest import mock

from apple_server import serving
from apple_server.backups import cipher

PASSPHRASE = "correct hörse battery"


@contextmanager
def quick_backups(crew):
    finish = partial(serving.finish_erasures, crew=crew)
    with (
        mock.patch.object(cipher, "COST", 4),
        mock.patch.object(serving, "finish_erasures", finish),
    ):
        yield
