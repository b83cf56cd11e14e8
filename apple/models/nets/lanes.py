"""Shards side by side on a GPU. No kernel sees two of them, so each has the same bits as alone."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import Protocol

import torch

from apple.models.nets.capture import Lane, needs_no_host
from apple.models.nets.descent import Descent, Objective, Run, Tensors, Trained
from apple.models.nets.settings import MOST_LANES
from apple.recipe import Device
from apple_kernels.scratch import Scratch


class Trainable(Protocol):
    """What a lane asks of a net."""

    @property
    def objective(self) -> Objective: ...

    @property
    def at_once(self) -> int: ...

    def specimen(self) -> Tensors | None: ...

    def descent(self, device: Device) -> Descent: ...


class Lanes:
    """It keeps no reference to its net, so that the graphs are freed the moment that the net is."""

    def __init__(self) -> None:
        self._lanes: list[Lane] = []
        self._room = MOST_LANES

    def can_capture(self, net: Trainable) -> bool:
        """The module alone decides: a lack of memory is an error, since it would change bits."""
        specimen = net.specimen()
        if not specimen or not needs_no_host(net.descent("cuda"), net.objective, specimen):
            return False
        torch.cuda.empty_cache()  # a graph cannot use what earlier work left in the cache
        try:
            self.widen(net, 1)
        except RuntimeError as error:
            if "captur" not in str(error):
                raise
            return False
        return True

    def widen(self, net: Trainable, wanted: int) -> int:
        """Adds lanes while half of the memory stays free, and says how many there are."""
        while len(self._lanes) < min(wanted, self._room):
            before, specimen = torch.cuda.memory_reserved(), net.specimen() or ()
            self._lanes.append(Lane(net.descent("cuda"), net.objective, specimen, net.at_once))
            free, total = torch.cuda.mem_get_info()
            if free - (torch.cuda.memory_reserved() - before) < total / 2:
                self._room = len(self._lanes)
        return len(self._lanes)

    def train(self, net: Trainable, runs: Sequence[Run]) -> list[Trained]:
        width = self.widen(net, len(runs))
        waves = (runs[first : first + width] for first in range(0, len(runs), width))
        return [trained for wave in waves for trained in _side_by_side(self._lanes, wave)]


def _side_by_side(lanes: Sequence[Lane], runs: Sequence[Run]) -> list[Trained]:
    pairs = list(zip(lanes, runs, strict=False))
    with Scratch("cuda") as scratch, ExitStack() as undo:
        undo.callback(torch.cuda.set_stream, torch.cuda.current_stream())
        for lane, _ in pairs:
            undo.callback(lane.wipe)
        for _ in zip_longest(*(_on(lane.stream, lane.launch(run, scratch)) for lane, run in pairs)):
            pass
        torch.cuda.synchronize()
        return [lane.descent.result(len(run.rates_T)) for lane, run in pairs]


def _on(stream: torch.cuda.Stream, turns: Iterator[None]) -> Iterator[None]:
    torch.cuda.set_stream(stream)
    for _ in turns:
        yield
        torch.cuda.set_stream(stream)
