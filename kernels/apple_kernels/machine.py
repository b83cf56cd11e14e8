"""What the machine is, found without importing torch."""

import os
import platform
from functools import cache
from pathlib import Path


@cache
def processor() -> str:
    """The libraries choose their code by the processor's model, not only by its instructions."""
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists():
        return f"{platform.machine()} {platform.processor()}"
    first_core = cpuinfo.read_text().partition("\n\n")[0]
    wanted = ("model name", "cpu family", "model", "CPU implementer", "CPU part")
    return " ".join([platform.machine(), *_values(first_core, *wanted)])


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cards() -> list[str]:
    """The models of NVIDIA's, where its driver lists them."""
    listed = Path("/proc/driver/nvidia/gpus").glob("*/information")
    return sorted({model for file in listed for model in _values(file.read_text(), "Model")})


def _values(listing: str, *names: str) -> list[str]:
    fields = (line.partition(":") for line in listing.splitlines())
    return [value.strip() for name, _, value in fields if name.strip() in names]
