"""What processes keep in memory is bounded, changes no bit, and is gone before the receipt."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial

import numpy as np
import pytest

from apple.errors import AppleError
from apple.models.features import input_width
from apple_server import serving
from apple_server.erasures import job as erase_job
from apple_server.errors import StoreError
from apple_server.graph.supply import Supply
from apple_server.jobs.runner import Runner
from apple_server.predictions import routes, service
from apple_server.resident import holder
from apple_server.resident.recalls import Recalls
from apple_server.resident.workers import Stashes
from apple_server.workers import worker
from apple_server.workers.kept import kept_names
from apple_server.workers.pool import Pool
from tests.support import device_memory, results
from tests.support.patients import without
from tests.support.registry import ROW, SMALL, Registry, eventually

HOLD_A_TICKET = """
import pathlib, sys
from apple_server.resident.recalls import Recalls
ticket = Recalls(pathlib.Path(sys.argv[1])).take()
print(flush=True)
input()
"""


@pytest.fixture
def opened(open_server, tmp_path, monkeypatch):
    """A registry, and the store of its process."""
    stores, open_store = [], serving.open_store

    @contextmanager
    def noting(settings):
        with open_store(settings) as store:
            stores.append(store)
            yield store

    monkeypatch.setattr(serving, "open_store", noting)
    with Registry(open_server(), tmp_path) as registry:
        yield registry, stores[0]


def blobs_of(registry):
    return {blob for (blob,) in registry.execute("SELECT id FROM blob")}


def from_each(pool, call):
    return {name for names in pool.each(call) for name in names}


@contextmanager
def silent_holder(folder):
    line = [sys.executable, "-c", HOLD_A_TICKET, folder]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            process.kill()


def test_a_forget_by_another_process_wipes_what_this_one_holds(opened, crew, rows, monkeypatch):
    (registry, store), pool = opened, crew.trainers["cpu"]
    registry.add_visits(rows)
    registry.train("risk", device="cpu", **SMALL | {"shards": "each", "place_by": "source"})
    registry.predict("risk", ROW)
    slices, checkpoints = from_each(pool, device_memory.watch_stash), store.holder.stash.names()
    assert (len(slices), len(checkpoints)) == (9, 3)

    monkeypatch.setattr(Runner, "_has_room", lambda *_: False)
    forget = ["forget", "visits", "--source", "north", "--yes", "--json"]
    said = subprocess.check_output(
        [sys.executable, "-m", "apple_clients", *forget],
        env=os.environ | {"APPLE_HOME": str(registry.home)},
    )
    assert json.loads(said)["status"] == "done"
    left = blobs_of(registry)
    assert len(slices - left) == 3
    assert from_each(pool, device_memory.wiped) == slices - left
    assert Stashes(pool).names() == slices & left
    assert len(checkpoints & left) == 2
    assert store.holder.stash.names() == checkpoints & left


def test_no_worker_keeps_a_buffer_that_several_shards_weights_may_share(registry, crew, rows):
    pool = crew.trainers[crew.device("auto")]
    pool.warm()
    pool.each(results.share_a_buffer)
    try:
        registry.fit(rows)
        registry.predict("risk", ROW)
        eventually(lambda: from_each(pool, results.shared_buffers) == {False}, seconds=10)
    finally:
        pool.each(results.stop_sharing)


def test_gc_takes_what_it_destroys_out_of_memory(opened, rows):
    registry, store = opened
    registry.fit(rows)
    registry.predict("risk", ROW)
    registry.train("risk", seed=1)
    assert len(store.holder.stash.names()) == 3
    registry.gc(keep_last=1)
    assert not store.holder.stash.names()


def test_a_refused_prediction_keeps_no_checkpoint_past_its_forget(registry, rows, monkeypatch):
    living = weakref.WeakValueDictionary()
    read, predict_rows = service.read_checkpoint, routes._predict_rows

    def noted(blobs, sealed):
        return living.setdefault(sealed.id, read(blobs, sealed))

    def ageing(*arguments):
        gc.collect(1)  # as when a job ends meanwhile: the request's objects become old ones
        return predict_rows(*arguments)

    registry.fit(rows)
    monkeypatch.setattr(service, "read_checkpoint", noted)
    monkeypatch.setattr(routes, "_predict_rows", ageing)
    with pytest.raises(AppleError, match="column"):
        registry.predict("risk", {"age": 3})
    checkpoints = set(living)
    registry.forget("visits", subjects=["patient-17"])
    assert set(living) == checkpoints & blobs_of(registry) != checkpoints


def test_no_receipt_is_issued_while_a_holder_is_silent(opened, rows):
    registry, _ = opened
    registry.fit(rows)
    with silent_holder(registry.home / holder.HOLDERS):
        erasure = registry.forget("visits", subjects=["patient-17"], wait=False)
        assert registry.predict("risk", ROW, wait=60).version == 2
        assert registry.erasure(erasure.id, wait=0.5).status == "running"
        assert registry.http("GET", f"/forget/{erasure.id}/receipt").status_code == 409
    assert registry.wait_for_erasure(erasure).status == "done"


def test_a_holder_that_never_answers_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(holder, "PATIENCE_SECONDS", 0)
    asking = holder.Holder(tmp_path, 1, set)
    with closing(Recalls(tmp_path).take().file), pytest.raises(StoreError, match="resume it"):
        asking.recall()
    asking.recall()


def test_recalls_from_all_sides_each_wait_for_a_look_that_began_after_them(tmp_path):
    destroyed = set()
    holders = [holder.Holder(tmp_path, 1000, destroyed.intersection) for _ in range(3)]

    def destroy(name):
        for one in holders:
            one.open_stash().put((name, None), name, 1)
        destroyed.add(name)
        holder.Holder(tmp_path, 0, set).recall()
        return [one.stash.find((name, None)) for one in holders]

    with ThreadPoolExecutor(4) as threads:
        assert set(map(tuple, threads.map(destroy, map(str, range(24))))) == {(None,) * 3}
    for one in holders:
        one.close()
    assert len(list(tmp_path.iterdir())) <= 4


def test_a_worker_that_cannot_say_what_it_holds_is_ended(monkeypatch):
    monkeypatch.setattr(worker, "ANSWER_SECONDS", 0.1)
    with closing(Pool(1, ())) as pool:
        pool.warm()
        (pid,) = pool.pids()
        os.kill(pid, signal.SIGSTOP)
        assert pool.each(kept_names) == []
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_with_no_room_nothing_is_kept_and_the_bits_are_the_same(
    open_server, crew, rows, twin, tmp_path, monkeypatch
):
    resident = twin(without(rows, "patient-17"))
    monkeypatch.setenv("APPLE_RESIDENT_MB", "0")
    with Registry(open_server(), tmp_path) as registry:
        registry.fit(rows)
        registry.forget("visits", subjects=["patient-17"])
        assert registry.weights("risk") == resident
        assert not Stashes(crew.trainers[crew.device("auto")]).names()


def test_a_shard_that_does_not_fit_is_not_kept_and_has_the_same_bits(
    registry, crew, rows, twin, monkeypatch
):
    pool, resident = crew.trainers[crew.device("auto")], twin(rows, shards=1)
    registry.fit(rows[:-1], shards=1)
    width = input_width(registry.version("risk").recipe, registry.dataset("visits").schema_)
    monkeypatch.setattr(holder.Holder, "admit", lambda *_: 4 * width * (len(rows) - 1) * pool.size)
    kept = Stashes(pool).names()
    assert kept & blobs_of(registry)
    registry.fit(rows, shards=1)
    assert registry.weights("risk") == resident
    assert Stashes(pool).names() <= kept


def test_a_successor_whose_worker_comes_after_the_destruction_reads_the_new_slices(
    registry, no_training, rows, twin, monkeypatch
):
    registry.fit(rows)
    before, began = blobs_of(registry), threading.Event()
    early_sources, provide_all = Supply.early_sources, erase_job.provide_all

    def noted(supply):
        sources = early_sources(supply)
        assert sources
        began.set()
        return sources

    monkeypatch.setattr(Supply, "early_sources", noted)
    monkeypatch.setattr(erase_job, "provide_all", lambda *all: began.wait(60) and provide_all(*all))
    with no_training():
        erasure = registry.forget("visits", subjects=["patient-17"], wait=False)
        eventually(lambda: before - blobs_of(registry))
    assert registry.wait_for_erasure(erasure).status == "done"
    assert began.is_set()
    assert registry.weights("risk") == twin(without(rows, "patient-17"))


def test_a_prediction_can_wait_for_the_successor(registry, no_training, rows):
    registry.fit(rows)
    with no_training():
        registry.forget("visits", subjects=["patient-17"], wait=False)
        assert registry.predict("risk", ROW, wait=0.05).degraded
    answer = registry.predict("risk", ROW, wait=60)
    assert (answer.version, answer.degraded) == (2, False)


@pytest.mark.gpu
@pytest.mark.parametrize("arch", ["mlp", "ridge", "scattering", "cnn", "resnet"])
def test_a_forgotten_image_is_nowhere_in_the_memory_of_the_card(registry, crew, tmp_path, arch):
    images = np.random.default_rng(0).integers(0, 256, (600, 28, 28), np.uint8)
    for name, part in (("staying", slice(1, None)), ("leaving", slice(1))):
        np.savez(tmp_path / name, images=images[part], labels=(np.arange(600) % 3)[part])
        registry.add("images", tmp_path / f"{name}.npz")
    recipe = {} if arch == "ridge" else {"shards": 2, "place_by": "record", "epochs": 1}
    registry.train("net", device="cuda", arch=arch, **recipe)

    def copies(*some):
        forms = {form for image in some for form in device_memory.forms_of(image[5])}
        return sum(crew.trainers["cuda"].each(partial(device_memory.count_on_device, forms)))

    is_resident = arch == "mlp"
    assert (copies(images[0]), copies(images[1])) == (is_resident, is_resident)
    erasure = registry.forget("images", sources=["leaving.npz"])
    assert erasure.status == "done"
    assert erasure.stages_trained
    assert copies(images[0]) == 0
    assert not is_resident or copies(*images[1:13]) > 0


@pytest.mark.gpu
@pytest.mark.parametrize("fails", [False, True])
def test_what_a_task_leaves_on_the_card_is_zeroed_before_it_ends(crew, fails):
    pool, pattern, during = crew.trainers["cuda"], b"the row of someone who leaves", []
    with pytest.raises(AppleError) if fails else nullcontext():
        during.extend(pool.run([partial(device_memory.leave_on_device, pattern, fails)]))
    assert during == [2]
    assert sum(pool.each(partial(device_memory.count_on_device, [pattern]))) == 0
    assert pool.call(device_memory.kept_value) == 1


@pytest.mark.gpu
def test_a_wipe_leaves_the_graph_that_another_thread_captures_intact():
    import torch

    from apple.models.dense.resident import OnDevice

    kept = OnDevice(torch.ones(99, 9, device="cuda"), np.ones((99, 0)), np.ones(99))
    count = torch.zeros(1, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()), ThreadPoolExecutor(1) as aside:
        count += 1
        aside.submit(kept.wipe).result()
        count += 1
    graph.replay()
    assert (count.item(), kept.inputs_ND.any().item()) == (2, False)
