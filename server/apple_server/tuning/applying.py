"""Which kernel settings a worker's task runs under."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from apple_kernels.settings import KernelSettings, run_using
from apple_server.graph.stages import Stored
from apple_server.tuning.kept import read_tuning
from apple_server.workers.pool import Task, Value


def kernel_settings(home: Path, beside: Iterable[Stored] = ()) -> KernelSettings:
    """The tuned ones. Beside stored stages, those that change bits are as they were for them.

    So tuning never leaves a version with two fingerprints, nor one that cannot be replayed.
    """
    settings = KernelSettings()
    if tuned := read_tuning(home).kernels:
        chosen = tuned.model_dump(include={"lanes", "strip", "sparse_below", "block_units"})
        settings = replace(settings, **chosen)
    fingerprints = {stage.fingerprint for stage in beside}
    return settings.as_in(*fingerprints) if fingerprints else settings


def under(settings: KernelSettings, tasks: Iterable[Task[Value]]) -> list[Task[Value]]:
    return [partial(run_using, settings, task) for task in tasks]
