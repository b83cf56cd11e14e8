"""What every kernel's benchmark reports, and how a GPU's are timed."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import torch

from apple_kernels.cuda import nvrtc

REPEATS = 15
HEADER = (
    "| Kernel | Case | Time | Peer | Its time | Ratio | Target | Share of the limit |\n"
    + "| --- " * 8
    + "|"
)


@dataclass(frozen=True)
class Figure:
    kernel: str
    case: str
    seconds: float
    peer: str
    peer_seconds: float
    least_seconds: float | None
    """What the work would take at the hardware's measured limit, where one applies."""
    hardware: str
    target: float | None = None
    """The ratio to reach. To take at most 1.5 times the peer's time is 1 / 1.5."""
    target_seconds: float | None = None
    """The time to stay under, where the target is not a ratio."""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def target_ratio(self) -> float | None:
        return self.peer_seconds / self.target_seconds if self.target_seconds else self.target

    @property
    def missed(self) -> bool:
        return self.ratio < (self.target_ratio or 0)

    def row(self) -> str:
        target = f"{self.target:.3g}x" if self.target else ""
        if self.target_seconds:
            target = _time(self.target_seconds)
        cells = (
            self.kernel,
            self.case,
            _time(self.seconds),
            self.peer,
            _time(self.peer_seconds),
            f"{self.ratio:.2f}x",
            target + ", **missed**" * self.missed,
            _share(self.least_seconds / self.seconds) if self.least_seconds else "",
        )
        return f"| {' | '.join(cells)} |"


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--json", type=Path, help="append each figure here, as a line of JSON")
    return arguments


def report(figures: Iterable[Figure], path: Path | None) -> None:
    print(HEADER)
    hardware = set()
    for figure in figures:
        print(figure.row(), flush=True)
        hardware.add(figure.hardware)
        if path:
            with path.open("a") as lines:
                print(json.dumps(asdict(figure)), file=lines)
    print("", *sorted(hardware), sep="\n")


def check_accuracy(ours: float, theirs: float) -> None:
    """A ratio counts only at equal accuracy, which is taken as within half a point."""
    assert ours > theirs - 0.005, f"the peer is more accurate: {theirs:.2%} against {ours:.2%}"


def card() -> str:
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, NVRTC {nvrtc.version()}"


def gpu_seconds(work: Callable[[], object], graphed: bool = True, calls: int = 10) -> float:
    """The median time of a call. In a graph, the host's part does not count."""

    def several() -> None:
        for _ in range(calls):
            work()

    with torch.cuda.stream(stream := _stream()):
        several()
        if graphed:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
                several()
        times = []
        for _ in range(REPEATS):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            graph.replay() if graphed else several()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) / 1000 / calls)
    return statistics.median(times)


def least_gpu_seconds(operations: float, dtype: torch.dtype, moved_bytes: float) -> float:
    """At the rates of a large product by cuBLAS, and of a large copy."""
    return max(operations / _operations_a_second(dtype), moved_bytes / _bytes_a_second())


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@cache
def _operations_a_second(dtype: torch.dtype, side: int = 8192) -> float:
    left, right = (torch.randn(2, side, side, device="cuda") * 30).to(dtype)
    multiply = torch._int_mm if dtype == torch.int8 else torch.mm
    torch.cuda.synchronize()
    return 2 * side**3 / gpu_seconds(lambda: multiply(left, right.T), calls=1)


@cache
def _bytes_a_second() -> float:
    source, target = torch.randn(2, 2**28, device="cuda")
    torch.cuda.synchronize()
    return 2 * source.nbytes / gpu_seconds(lambda: target.copy_(source), calls=1)


def _share(part: float) -> str:
    return f"{part:.1%}" if part < 0.01 else f"{part:.0%}"


def _time(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"
