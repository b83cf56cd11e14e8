"""The kernels in `cuda/`, compiled for one plan."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache, cached_property
from importlib.resources import files

import torch
from torch import Tensor

from apple_kernels.cnn import packing
from apple_kernels.cnn.plan import Constants, Grid, Plan
from apple_kernels.cnn.problem import ConvNet
from apple_kernels.cuda import nvrtc
from apple_kernels.cuda.driver import Kernel

_OPTIONS = ("--gpu-architecture=sm_90", "--std=c++17", "--use_fast_math", "-default-device")


class Program:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.grids = plan, [plan.begin, *plan.step]
        folder = sorted((files("apple_kernels.cnn") / "cuda").iterdir(), key=lambda file: file.name)
        self._texts = {file.name: file.read_text(encoding="utf-8") for file in folder}
        self._constants = [*_declarations(plan.constants), "template <int> struct Level;"]
        for index, level in enumerate(plan.levels):
            self._constants += [
                f"template <> struct Level<{index}> {{",
                *_declarations(level),
                "};",
            ]

    def texts(self, grid: Grid) -> dict[str, str]:
        own = asdict(grid)
        lines = [f"#define WORK {own.pop('work')}", *_declarations(own), *self._constants]
        return self._texts | {"plan.cuh": "\n".join(lines)}

    @cached_property
    def cubins(self) -> dict[Grid, bytes]:
        def compiled(grid: Grid) -> bytes:
            return nvrtc.compile_cubin('#include "train.cu"', self.texts(grid), _OPTIONS)

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            return dict(zip(self.grids, threads.map(compiled, self.grids), strict=True))

    @cached_property
    def digest(self) -> str:
        everything = (_OPTIONS, self._texts, self._constants, self.grids)
        return hashlib.sha256(repr(everything).encode()).hexdigest()[:16]


class Loaded:
    """A program on the current device. It holds nothing of any run."""

    def __init__(self, program: Program) -> None:
        self.plan = program.plan
        self.kernels = {
            grid: Kernel(cubin, "work", 32 * grid.warps, 16 * grid.units)
            for grid, cubin in program.cubins.items()
        }
        sources_W = packing.sources(self.plan)
        self.sources_W: Tensor = sources_W.cuda()
        self.places_P: Tensor = packing.places(sources_W, self.plan.net.size).cuda()
        self.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]


@cache
def program(net: ConvNet, batch: int) -> Program:
    return Program(Plan(net, batch))


@cache
def loaded(net: ConvNet, batch: int, device_index: int) -> Loaded:
    with torch.cuda.device(device_index):
        return Loaded(program(net, batch))


def _declarations(constants: Constants) -> Iterator[str]:
    for name, value in constants.items():
        if isinstance(value, dict):
            yield from (f"struct {name.title()} {{", *_declarations(value), "};")
        else:
            yield f"static constexpr auto {name.upper()} = {value:d};"
