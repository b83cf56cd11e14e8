"""Calls for a worker, which watch who keeps the buffer that a trainer's results share."""

import weakref
from dataclasses import replace

import torch

from apple_kernels import mlp
from apple_kernels.mlp import dispatch
from apple_kernels.mlp.arena import Arena
from apple_kernels.scratch import Scratch

_BUFFERS = []


def share_a_buffer():
    """From now on results come as they do from a GPU, on any device."""

    def train(shape, optimizer, runs, device):
        trained = dispatch.train(shape, optimizer, runs, device)
        arena = Arena.of(len(runs), shape.size, 1, Scratch("cpu"))
        torch.stack([one.weights_P for one in trained], out=arena.weights_RP)
        _BUFFERS.append(weakref.ref(arena.words.untyped_storage()))
        weights, _ = arena.fetch()
        return [replace(one, weights_P=own) for one, own in zip(trained, weights, strict=True)]

    mlp.train = train


def stop_sharing():
    mlp.train = dispatch.train
    _BUFFERS.clear()


def shared_buffers():
    """Whether each is still alive."""
    return [buffer() is not None for buffer in _BUFFERS]
