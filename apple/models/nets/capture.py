"""A training step as a CUDA graph, on a stream of its own.

The graph reads its batches from a buffer that is refilled from outside, and so serves every stage
of every shard.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from apple import repeatable
from apple.models.nets.descent import Descent, Objective, Run, Tensors
from apple.streams import Stream
from apple_kernels.scratch import Scratch


def needs_no_host(descent: Descent, objective: Objective, specimen: Tensors) -> bool:
    """Whether a step neither waits for the GPU nor draws on the CPU. A replay would not."""
    batch, rate = tuple(tensor.cuda() for tensor in specimen), torch.zeros((), device="cuda")
    with repeatable.seeded(Stream("specimen"), "cuda"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        descent.step(objective, batch, rate)
        before, mode = torch.get_rng_state(), torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            descent.step(objective, batch, rate)
        except RuntimeError as error:
            if "synchronizing" not in str(error):
                raise
            return False
        finally:
            torch.cuda.set_sync_debug_mode(mode)
        return torch.equal(before, torch.get_rng_state())


class Lane:
    def __init__(
        self, descent: Descent, objective: Objective, specimen: Tensors, at_once: int
    ) -> None:
        self.descent, self.specimen = descent, tuple(tensor.cuda() for tensor in specimen)
        self.batches = tuple(torch.stack([tensor] * at_once) for tensor in self.specimen)
        self.rates_S = torch.zeros(at_once, device="cuda")
        self.place_1 = torch.zeros(1, dtype=torch.int64, device="cuda")
        self.generator = torch.Generator("cuda")
        self.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self.graph = torch.cuda.CUDAGraph()

        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream), _drawing_from(self.generator):
            self._step(objective)  # makes this stream's workspaces, which a capture must not
            self.place_1.zero_()
            self.stream.synchronize()
            self.graph.capture_begin()
            try:
                self._step(objective)
            finally:
                self.graph.capture_end()

    def launch(self, run: Run, scratch: Scratch) -> Iterator[None]:
        """Queues a step for each turn. The lane's stream must be current during each."""
        self.descent.begin(run.start)
        self.generator.manual_seed(int(run.noise.bits(1, 63)[0]))
        for batches, rates_S in run.batches(scratch, len(self.rates_S)):
            for room, batch in zip(self.batches, batches, strict=True):
                room[: len(batch)] = batch
                batch.zero_()
            self.rates_S[: len(rates_S)] = rates_S
            self.place_1.zero_()
            for _ in range(len(rates_S)):
                self.graph.replay()
                yield

    def wipe(self) -> None:
        """A replay on nothing overwrites every activation that the graph keeps."""
        with torch.cuda.stream(self.stream):
            self.descent.wipe()
            self.rates_S.zero_()
            self.place_1.zero_()
            for room, tensor in zip(self.batches, self.specimen, strict=True):
                room[:] = tensor
            self.graph.replay()
        self.stream.synchronize()

    def _step(self, objective: Objective) -> None:
        rate, *batch = (
            room.index_select(0, self.place_1)[0] for room in (self.rates_S, *self.batches)
        )
        self.descent.step(objective, tuple(batch), rate)
        self.place_1 += 1


@contextmanager
def _drawing_from(generator: torch.Generator) -> Iterator[None]:
    """A graph keeps the generator that it was captured with. Lanes must not share one."""
    default = torch.cuda.default_generators[torch.cuda.current_device()]
    before = default.graphsafe_get_state()
    default.graphsafe_set_state(generator)
    try:
        yield
    finally:
        default.graphsafe_set_state(before)
