"""`apple tune`: measures the parts that are asked for, and keeps them."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pkgutil import resolve_name
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout
from sqlmodel import select

from apple.api import tuning as api
from apple_server.audit.log import record
from apple_server.caller import Caller
from apple_server.errors import ConflictError
from apple_server.models.versions import recipe_and_schema
from apple_server.settings import Settings
from apple_server.storage.store import Store
from apple_server.storage.tables import Alias, Job, Version, now
from apple_server.students.tables import is_student
from apple_server.tuning.forgets import measure_forgets
from apple_server.tuning.kept import keep_tuning, path_in, read_tuning
from apple_server.tuning.rehearsal import rehearsing
from apple_server.web.dependencies import Context
from apple_server.workers.crew import Crew

PACE_SECONDS = 0.2
PACES = 24
"""In all. Each count is held to its best, since every estimate on the CPU is scaled by them."""
ENOUGH = 0.95
"""Of the most work that any number of workers does."""
NO_COMPILER = (
    "The CPU trains by PyTorch's operators, several times slower than by its compiled loop. "
    "That needs a C compiler (`cc`, or the one that CC names), and AVX2 or a 64-bit Arm."
)


def tune(context: Context, caller: Caller, order: api.Tune) -> api.Tuning:
    settings, store, crew = context.settings, context.store, context.crew
    if "forgets" in order.parts and not settings.jobs:
        raise ConflictError(
            "With APPLE_JOBS off this process cannot rehearse a forget. "
            "Run `apple tune` on a machine that takes the jobs, with no APPLE_URL."
        )
    if settings.ray_address and settings.jobs:
        raise ConflictError(
            "Tuning measures one machine, and this process trains on Ray. "
            "Run `apple tune` without APPLE_RAY_ADDRESS."
        )
    path = path_in(store.home)
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=0))
        except Timeout:
            raise ConflictError("This machine is being tuned. Wait until that ends.") from None
        _require_idle(store)
        tuning = read_tuning(store.home)
        if "kernels" in order.parts:
            tuning.kernels = _kernels(store, crew)
        if "workers" in order.parts:
            if crew.trainers["cpu"].size < settings.workers:  # an earlier tuning chose fewer
                tuning.workers = _workers(
                    settings, stack.enter_context(closing(Crew(settings.workers)))
                )
            else:
                tuning.workers = _workers(settings, crew)
        if "forgets" in order.parts:
            with rehearsing(context.embedded, path.with_suffix(".rehearsal"), crew) as rehearsal:
                tuning.forgets = measure_forgets(rehearsal, crew, tuning)
        tuning.tuned_at = now()
        with store.db.write() as session:
            record(session, caller.name, "machine.tuned", parts=order.parts)
            keep_tuning(store.home, tuning)
    return describe_tuning(settings, store, crew)


def describe_tuning(settings: Settings, store: Store, crew: Crew) -> api.Tuning:
    tuning, in_use = read_tuning(store.home), crew.trainers["cpu"].size
    if tuning.kernels and not tuning.kernels.compiled:
        tuning.notes.append(NO_COMPILER)
    if "workers" in settings.model_fields_set:
        tuning.notes.append(f"APPLE_WORKERS is {settings.workers}, which wins over any tuning.")
    elif tuning.workers and tuning.workers.count not in (None, in_use):
        tuning.notes.append(f"The workers stay at {in_use} until the registry is next started.")
    return tuning


def _require_idle(store: Store) -> None:
    with store.db.read() as session:
        if job := session.exec(select(Job).where(Job.status == "running")).first():
            raise ConflictError(
                f"Job {job.id} is running, and would spoil the timings. Tune once it has ended."
            )


def _trial(name: str, *arguments: object) -> Iterator[Any]:
    """By name, so that only a worker imports torch."""
    yield from resolve_name(f"apple_server.tuning.trials:{name}")(*arguments)


def _kernels(store: Store, crew: Crew) -> api.Kernels:
    with store.db.read() as session:
        versions = session.exec(select(Version).join(Alias).where(Version.device == "cuda")).all()
        models = [recipe_and_schema(session, one) for one in versions if not is_student(one)]
    dense = [(own, schema) for own, schema in models if own.arch == "mlp" and not own.epsilon]
    device = crew.device("auto")
    chosen: api.Kernels = crew.trainers[device].call(
        partial(_trial, "choose_kernels", dense, device)
    )
    return chosen


def _workers(settings: Settings, crew: Crew) -> api.Workers:
    def pace(count: int, seconds: float) -> float:
        task = partial(_trial, "pace", time.time() + 0.1, seconds)
        return fmean(crew.trainers["cpu"].run([task] * count))

    most = settings.workers
    counts = sorted({1, *(-(-most * eighths // 8) for eighths in (1, 2, 4, 6, 8))})
    pace(most, 0.01)  # starts them
    turns = PACES // max(len(counts), 2)
    rounds = [[pace(count, PACE_SECONDS) for count in counts] for _ in range(turns)]
    paces = dict(zip(counts, map(max, *rounds), strict=True))
    return api.Workers(
        count=None if "workers" in settings.model_fields_set else fewest(paces),
        crowding={count: max(paces[1] / each, 1) for count, each in paces.items()},
    )


def fewest(paces: dict[int, float]) -> int:
    """Further workers only take memory where cores are shared, or a quota holds them back."""
    most = max(count * each for count, each in paces.items())
    return min(count for count, each in paces.items() if count * each >= ENOUGH * most)
