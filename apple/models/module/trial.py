"""The trial of a user's module: on made-up inputs it must do the same thing twice."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor, nn

from apple import repeatable
from apple.errors import AppleError
from apple.models.checkpoint import Checkpoint
from apple.models.module.ambient import watching
from apple.models.nets import state
from apple.models.nets.descent import Arrays, Descent, Run, Tensors
from apple.models.nets.supervised import Supervised
from apple.recipe import Device
from apple.streams import Stream

STEPS, RATE = 3, 1e-3
_USE_TORCH = "Draw only from torch's default generator, which is seeded for each stage"

Trace = list[tuple[str, bytes]]
"""What was computed, in order, with a digest of each."""


class FaultError(Exception):
    """Why a module is refused, and the remedy."""


def try_out(net: Supervised[Any], root: str, device: Device) -> None:
    batch = net.specimen() or ()
    try:
        with repeatable.deterministic(poison=True):
            start = _try_training(net, batch, root, device)
            _try_predicting(net, batch[:-1], start)
            if device == "cuda":
                _try_the_trainer(net, batch, start)
    except (AppleError, FaultError):
        raise
    except Exception as error:
        operation, refused, _ = str(error).partition(" does not have a deterministic")
        if refused:
            raise FaultError(
                f"it uses {operation}, which torch cannot repeat on {device}. Use another operation"
            ) from error
        raise FaultError(
            f"on made-up inputs it raises {type(error).__name__}: {str(error).rstrip('.')}"
        ) from error


def _try_training(net: Supervised[Any], batch: Tensors, root: str, device: Device) -> Arrays:
    start, descent = net.start(Stream("trial")), net.descent(device)
    if not descent.weights:
        raise FaultError("it has no parameter to train. Give it one")
    first = _trace(net, descent, start, batch)
    # Only now, since what is imported on first use may do as it likes.
    with watching(root) as read:
        again = net.start(Stream("trial"))
        second = _trace(net, net.descent(device), again, batch)
    if read:
        raise FaultError(f"it reads {read[0]}, so two runs can differ. {_USE_TORCH}")
    if where := _difference(first, second):
        raise FaultError(f"two runs with the same seed differ, first in {where}. {_USE_TORCH}")

    now = state.tensors_of(descent.module)
    for name in sorted(now.keys() | descent.own.keys()):
        if now.get(name) is not descent.own.get(name):
            raise FaultError(f"it replaces {name} as it runs. Make it once, and change it in place")
    if where := _difference(first, _trace(net, descent, start, batch)):
        raise FaultError(
            f"it remembers earlier steps where no checkpoint looks, which shows in {where}. "
            "Keep that state in a buffer"
        )
    return start


@torch.no_grad()
def _try_predicting(net: Supervised[Any], inputs: Tensors, start: Arrays) -> None:
    module = net.loaded(Checkpoint(start))
    with repeatable.seeded(Stream("trial")):
        first_BC, second_BC = (net.forward(module, inputs) for _ in range(2))
        alone_1C = net.forward(module, tuple(tensor[-1:] for tensor in inputs))
    if not first_BC.isfinite().all():
        raise FaultError("it predicts NaN or infinity. Check for memory that it never writes")
    if not torch.equal(first_BC, second_BC):
        raise FaultError("two predictions differ. Draw nothing unless `self.training` is true")
    if (alone_1C - first_BC[-1:]).abs().max() > 1e-3 * first_BC.abs().max() + 1e-6:
        raise FaultError(
            "its prediction for a row depends on the other rows. Keep rows apart in `eval` mode"
        )


def _try_the_trainer(net: Supervised[Any], batch: Tensors, start: Arrays) -> None:
    """On a GPU, where stages share the card and replay a captured step."""
    rows_TB = torch.arange(len(batch[0])).repeat(STEPS, 1)
    plan = rows_TB, rows_TB[:, :, None].repeat(1, 1, net.draws), torch.full((STEPS,), RATE)
    runs = [Run(start, batch, *plan, Stream("trial"), net.batch) for _ in range(2)]
    first, second = (trained.tensors for trained in net.carry_out(runs, "cuda"))
    for name in first:
        if first[name].tobytes() != second[name].tobytes():
            raise FaultError(f"two runs side by side differ in {name}. Train it on the CPU")


def _trace(net: Supervised[Any], descent: Descent, start: Arrays, batch: Tensors) -> Trace:
    trace: Trace = []

    def note(what: str, tensor: Tensor) -> None:
        flat = tensor.detach().cpu().contiguous().view(-1)
        trace.append((what, hashlib.sha256(flat.view(torch.uint8).numpy().tobytes()).digest()))

    def on_output(name: str, layer: nn.Module, _: object, output: object) -> None:
        for tensor in _tensors_in(output):
            note(f"the output of {name or 'forward'} ({type(layer).__name__})", tensor)

    batch = tuple(tensor.to(descent.device) for tensor in batch)
    descent.begin(start)
    for name, tensor in descent.own.items():
        note(f"the initial value of {name}", tensor)
    with ExitStack() as hooks, repeatable.seeded(Stream("trial"), descent.device):
        for name, layer in descent.module.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(on_output, name)))
        for _ in range(STEPS):
            descent.step(net.objective, batch, torch.full((), RATE, device=descent.device))
            for name, tensor in reversed(descent.own.items()):
                if tensor.grad is not None:
                    note(f"the gradient of {name}", tensor.grad)
    for name, tensor in descent.own.items():
        note(f"the trained value of {name}", tensor)
    return trace


def _tensors_in(output: object) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, tuple | list):
        for part in output:
            yield from _tensors_in(part)


def _difference(first: Trace, second: Trace) -> str | None:
    return next(((a or b)[0] for a, b in zip_longest(first, second) if a != b), None)
