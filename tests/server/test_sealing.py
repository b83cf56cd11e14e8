"""Sealing checkpoints beside the training that makes them."""

import errno

import pytest
import torch

from apple_kernels.scratch import Scratch
from apple_server.tasks import training


def test_a_training_that_cannot_seal_leaves_no_rows_on_the_device(monkeypatch):
    """The error keeps its frames in a cycle, and an idle worker collects no garbage."""
    held = []

    def build(*_):
        with Scratch("cpu") as scratch:
            held.append(scratch.copy(torch.ones(3)))
            yield from (["first"], ["second"])

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(training, "build", build)
    monkeypatch.setattr(training, "sealed_output", full)
    monkeypatch.setattr(training, "BUNDLE_SECONDS", -1)
    with pytest.raises(OSError, match="No space"):
        list(training.train(None, "writer", None, None, [], "cpu"))
    assert not held[0].any()
