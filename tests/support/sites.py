"""Real site daemons. Each is forked from a process that has imported torch, which saves seconds."""

import gc
import multiprocessing
import os
import ssl
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

from apple_server.serving import embedded
from apple_server.workers.worker import ONE_THREAD
from tests.support import patients
from tests.support.registry import Registry, eventually

RECIPE = {"arch": "mlp", "hidden": (16,), "cohorts": 1, "shards": 2, "slices": 2, "site_rounds": 3}
ROWS = patients.visits(240)
PRELOAD = ["apple_clients.cli", "apple_clients.site.daemon", "apple.models.dense.model", __name__]


def of(name, rows=ROWS):
    return [row for row in rows if row.source == name]


def patient_only_at(name, rows=ROWS):
    elsewhere = {row.patient for row in rows if row.source != name}
    return min({row.patient for row in of(name, rows)} - elsewhere)


def _daemon(arguments, folder):
    """A file named `fault` in the folder says how it misbehaves. `sent` gets all that it sends."""
    from apple.federation.turns import Turns
    from apple.models.checkpoint import Checkpoint
    from apple_clients.cli import main

    gc.freeze()  # or a collection would walk, and so copy, all that was imported
    log = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    take, send = Turns.take, ssl.SSLSocket.send

    def faulty(self, round, *rest):
        made, order = take(self, round, *rest), folder / "fault"
        fault = order.read_text() if order.exists() and round.index else ""
        if fault.endswith("once"):
            order.unlink()
        tensors = dict(made.tensors.tensors)
        name = max(tensors, key=lambda name: tensors[name].size)
        if fault.startswith("nan"):
            tensors[name] = tensors[name] * float("nan")
        if fault.startswith("shape"):
            tensors[name] = tensors[name][1:].copy()
        if fault.startswith("boast"):
            made = replace(made, records=made.records + 1)
        if fault.startswith("raise"):
            raise KeyError("a row's value")
        if fault.startswith("late"):
            time.sleep(0.3)
        while fault == "hang" and round.index == 2 and order.exists():
            (folder / "hanging").touch()
            time.sleep(0.02)
        return replace(made, tensors=Checkpoint(tensors))

    def overheard(self, data, *rest):
        with (folder / "sent").open("ab") as sent:
            sent.write(data)
        return send(self, data, *rest)

    Turns.take, ssl.SSLSocket.send = faulty, overheard
    sys.exit(main(arguments))


class Site:
    def __init__(self, folder, code=None):
        self.folder, self.code, self.process = folder, code, None
        self.file, self.home = folder / "visits.csv", folder / "home"

    def start(self, *options):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOAD)
        with mock.patch.dict(os.environ, ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}):
            forkserver.ensure_running()
        (self.folder / "log").write_text("")
        own = [self.file, "--home", self.home, *(["--code", self.code] if self.code else [])]
        arguments = ["site", "run", *map(str, [*own, *options])]
        self.process = context.Process(target=_daemon, args=(arguments, self.folder), daemon=True)
        self.process.start()
        return self

    def up(self):
        eventually(lambda: " is up " in self.log or not self.process.is_alive())
        assert self.process.is_alive(), self.log
        return self

    def last_words(self):
        self.process.join(60)
        assert self.process.exitcode == 1, self.log
        return self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.join()

    def misbehave(self, fault):
        (self.folder / "fault").write_text(fault)

    def behave(self):
        (self.folder / "fault").unlink()

    @property
    def log(self):
        return (self.folder / "log").read_text()


class Federation(Registry):
    def __init__(self, server, scratch):
        super().__init__(server, scratch)
        self.scratch, self.at = Path(scratch), {}

    def invite(self, name, rows, **terms):
        site = self.adopt(Site(self.scratch / name, self.invite_site(name, **terms).code))
        patients.write(site.file, rows)
        return site

    def adopt(self, site):
        self.at[site.folder.name] = site
        self._resources.callback(site.kill)
        return site

    def gather(self, rows=ROWS, names=patients.SOURCES):
        for site in [self.invite(name, of(name, rows)).start() for name in names]:
            site.up()
        return self

    def status(self, name):
        return next(site.status for site in self.sites() if site.name == name)

    def switch_off(self, name):
        self.at[name].kill()
        eventually(lambda: self.status(name) == "offline")


@contextmanager
def federation(crew, folder, schema=None):
    with ExitStack() as stack:
        server = stack.enter_context(embedded(folder / "registry", crew, sites=True))
        registry = stack.enter_context(Federation(server, folder))
        if not list(registry.datasets()):
            registry.create_dataset("visits", schema or patients.schema())
        yield registry


def twin_weights(crew, folder, rows, recipes, central=()):
    """For each recipe, from other daemons with other secrets, which come in another order."""
    with federation(crew, folder / "twin") as twin:
        names = sorted({row.source for row in rows}.difference(central), reverse=True)
        twin.gather(rows[::-1], names)
        for source in central:
            twin.add_visits(of(source, rows))
        for number, recipe in enumerate(recipes):
            twin.train(f"twin-{number}", **recipe)
        return [twin.weights(f"twin-{number}") for number in range(len(recipes))]
