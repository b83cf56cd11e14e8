"""What a machine may choose for its kernels. It imports no torch, so a server can hold it."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

from apple_kernels.machine import processor

Value = TypeVar("Value")

COMPILED = "compiled"
"""The word by which a fingerprint names the CPU's compiled loop."""
PACKED = "16-bit moments"
"""The part of a fingerprint that says that the fused trainer packed Adam's moments."""
PUSHED = "16-bit shares"
"""The part that says that its blocks pushed their shares of one hidden layer's outputs."""


@dataclass(frozen=True)
class KernelSettings:
    # These three change no bit.
    lanes: int | None = None
    """Floats to a vector on the CPU. By default as many as the processor takes."""
    strip: int = 128
    """How many units of the first layer go through a sparse batch together."""
    sparse_below: float = 0.5
    """The share of inputs that are not zero, under which a wide layer skips the zeros."""

    # These four change bits, so a fingerprint shows them.
    compiled: bool = True
    """Whether the CPU uses its compiled loop, if it can be had."""
    block_units: Mapping[str, int] = field(default_factory=dict)
    """For a shape, the hidden units of each block of the fused trainer's cluster."""
    packs: bool = True
    """Whether the fused trainer keeps Adam's moments in one word, where registers are short."""
    pushes: bool = True
    """Whether its blocks send their shares of the outputs, and do not fetch them as float32."""

    def as_in(self, *fingerprints: str) -> Self:
        """With the settings that change bits as they were for stages of these fingerprints."""
        parts = [part for fingerprint in fingerprints for part in fingerprint.split("; ")]
        layouts = (re.fullmatch(r"(\d+) units a block for (\S+)", part) for part in parts)
        on_this_cpu = processor() in parts
        is_fused = any(part.startswith("kernel ") for part in parts)
        return replace(
            self,
            compiled=not on_this_cpu or any(part.startswith(COMPILED) for part in parts),
            block_units={found[2]: int(found[1]) for found in layouts if found},
            packs=not is_fused or PACKED in parts,
            pushes=not is_fused or PUSHED in parts,
        )


def units_note(shape: str, units: int) -> str:
    """The part of a fingerprint that `as_in` reads."""
    return f"{units} units a block for {shape}"


_chosen = [KernelSettings()]


def current() -> KernelSettings:
    return _chosen[-1]


@contextmanager
def using(settings: KernelSettings) -> Iterator[None]:
    """For the whole process, so that no thread trains by other settings than are recorded."""
    _chosen.append(settings)
    try:
        yield
    finally:
        _chosen.pop()


def run_using(settings: KernelSettings, task: Callable[[], Iterator[Value]]) -> Iterator[Value]:
    with using(settings):
        yield from task()
