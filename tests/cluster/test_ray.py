"""On two nodes of Ray. The twin is on SQLite, with a folder and the local pool."""

import os
import signal
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

from apple.errors import AppleError
from apple_server.storage.blobs import Blobs
from apple_server.workers.messages import TaskError
from apple_server.workers.pool import WorkerLostError
from tests.support import errands, patients
from tests.support.ray_nodes import command_of, ray_nodes
from tests.support.registry import SMALL, eventually, fresh_registry, twin_weights
from tests.support.residue import places_of

ROWS = patients.visits(120)
FIRST, SECOND = ROWS[0].patient, ROWS[1].patient
ROWS[0] = ROWS[0].but(ward="planted-Zq7")
LEASE = 60


@pytest.fixture(scope="module")
def nodes():
    with ray_nodes() as running:
        running.add(gpus=1)
        running.add(gpus=2, CUDA_VISIBLE_DEVICES="5,7")
        yield running


@pytest.fixture(scope="module")
def connect(nodes, tmp_path_factory):
    from apple_server.workers.remote.cluster import Cluster

    def connect(lease=LEASE, folder=None):
        blobs = Blobs(folder or tmp_path_factory.mktemp("blobs"))
        return Cluster(nodes.ray.address, blobs, lease)

    return connect


@pytest.fixture(scope="module")
def remote(connect):
    from apple_server.workers.remote.crew import RemoteCrew

    with closing(RemoteCrew(connect())) as crew:
        crew._torch_has_cuda = False  # as a worker would find, after importing torch for it
        yield crew


@contextmanager
def bare_pool(cluster, device="cpu"):
    """Its workers do not import torch."""
    from apple_server.workers.remote.pool import RemotePool

    with closing(RemotePool(cluster, device, ())) as pool:
        yield pool


@pytest.fixture
def overheard(nodes):
    """All that Ray is given for a host, and all that it brings back."""
    from apple_server.workers.remote.node import Node

    heard, call = [], Node.call

    def overhearing(node, *arguments):
        heard.extend([*arguments, answer := call(node, *arguments)])
        return answer

    with mock.patch.object(Node, "call", overhearing):
        yield heard
    assert {type(one) for one in heard} <= {bytes, str, int, bool, tuple, type(None)}


def test_nodes_give_the_bits_of_the_local_pool_also_when_a_worker_is_killed(
    cluster, crew, remote, nodes, overheard
):
    def twin(*gone):
        return twin_weights(crew, patients.without(ROWS, *gone), SMALL, device="cpu")

    cluster._crew, pool = remote, remote.trainers["cpu"]
    registry = cluster.service()
    registry.fit(ROWS)
    assert len({worker.node for worker in pool._all}) == 2
    assert registry.weights("risk") == twin()
    keys = [path.read_bytes() for path in cluster.keys.rglob("*") if path.is_file()]
    secrets = [key for key in keys if len(key) == 32]
    secrets += [stage.digest.encode() for stage in registry.version("risk").stages]
    registry.forget("visits", subjects=[FIRST])
    assert registry.weights("risk") == twin(FIRST)

    for pid in (victims := pool.pids()):
        os.kill(pid, signal.SIGSTOP)
    erasure = registry.forget("visits", subjects=[SECOND], wait=False)
    eventually(lambda: pool._lanes)
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    assert registry.wait_for_erasure(erasure).status == "done"
    assert cluster.stores.execute(f"SELECT failures FROM job WHERE id = {erasure.jobs[0]}")[0][0]
    assert registry.weights("risk") == twin(FIRST, SECOND)
    assert registry.verify("risk").verified

    passed = b"".join(one for one in overheard if isinstance(one, bytes))
    assert len(secrets) > 20
    assert len(passed) > 10_000
    assert not any(secret in passed for secret in secrets)
    assert not nodes.holding([*secrets, b"planted-Zq7"])


def test_a_forget_ends_a_training_on_the_nodes_and_leaves_no_rows_there(remote):
    pool = remote.trainers["cpu"]
    with fresh_registry(remote) as registry:
        registry.fit(ROWS)
        assert not pool.call(errands.kept)
        job = registry.start_training("risk", epochs=10_000, batch_size=1, hidden=(2048, 2048))
        eventually(lambda: len(pool._lanes) == 2)
        (stuck, _) = [worker.pid for worker in list(pool._lanes)]
        os.kill(stuck, signal.SIGSTOP)
        assert registry.forget("visits", subjects=[FIRST]).status == "done"
        assert not command_of(stuck)
        registry.cancel(job.id)
        assert not places_of("planted-Zq7", registry.home)


@pytest.mark.parametrize("recipe", [SMALL, {"arch": "ridge"}], ids=["retrained", "subtracted"])
def test_with_no_node_a_forget_is_shown_and_destroys_and_its_successor_comes_later(
    crew, remote, recipe
):
    with fresh_registry(remote) as registry:
        registry.add_visits(ROWS)
        registry.train("risk", "visits", **recipe)
        with mock.patch.object(remote.cluster, "nodes", side_effect=AppleError("No node.")):
            plan = registry.forget("visits", subjects=[FIRST], dry_run=True)
            assert plan.records
            assert plan.estimated_seconds is None
            erasure = registry.forget("visits", subjects=[FIRST], wait=False)
            assert registry.erasure(erasure.id, wait=60).error == "No node."
            assert not places_of("planted-Zq7", registry.home)
            assert not registry.execute("SELECT id FROM stage WHERE state = 'tainted'")
        registry.forget("visits", subjects=[SECOND])
        assert registry.erasure(erasure.id).status == "done"
        left = patients.without(ROWS, FIRST, SECOND)
        assert registry.weights("risk") == twin_weights(crew, left, recipe, device="cpu")


def test_ray_keeps_what_it_is_given_but_nothing_of_a_task(remote, nodes, overheard):
    import ray

    planted, control = b"sealed-Zq7", b"in-the-clear-Zq7"
    with bare_pool(remote.cluster) as pool:
        assert pool.call(partial(errands.echo, planted * 200_000)) == planted * 200_000
        with pytest.raises(TaskError):
            list(pool.run([partial(errands.failing, planted)]))
    assert max(len(one) for one in overheard if isinstance(one, bytes)) > 2_000_000
    assert not any(planted in one for one in overheard if isinstance(one, bytes))
    assert not nodes.holding([planted])

    held = [ray.put(control * 2_000_000) for _ in range(3)]
    ray.get(ray.remote(num_cpus=0)(lambda text: print(text, flush=True)).remote(control))
    assert nodes.holding([control]) == {"store", "spill", "log"}
    del held


def test_each_gpu_gets_a_task_of_its_own(remote, tmp_path):
    with bare_pool(remote.cluster, "cuda") as pool:
        places = list(pool.run([partial(errands.where, tmp_path, 2)] * pool.size))
    assert sorted(gpu for _, gpu in places) == ["0", "5", "7"]
    assert len({host for host, _ in places}) == 2


def test_a_task_that_yields_is_stopped_and_its_worker_stays(remote):
    with (
        bare_pool(remote.cluster) as pool,
        mock.patch("apple_server.workers.pool.GRACE_SECONDS", 30),
    ):
        with closing(pool.run([errands.counting])) as running:
            pid = next(running)
        assert pool.pids() == [pid]
        assert pool.call(partial(errands.echo, 1)) == 1


def test_a_node_that_is_cut_off_ends_its_workers_before_the_task_counts_as_over(connect):
    with closing(connect(lease=4)) as cluster, bare_pool(cluster) as pool:
        running = pool.run([errands.endless])
        pid, (worker,) = next(running), pool._all
        worker.node.lost.set()  # nothing is sent to it any more, not even the order to end
        with pytest.raises(WorkerLostError):
            next(running)
        time.sleep(0.5)  # for the kernel to carry the kill out
        assert not command_of(pid)
        assert pool.call(partial(errands.echo, 1)) == 1
        eventually(lambda: pool.size == 2)


def test_a_killed_process_leaves_no_worker_on_any_node(cluster, nodes):
    others = nodes.workers()
    for ending, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 0)):
        process = cluster.worker(APPLE_RAY_ADDRESS=nodes.ray.address).up().process
        own = nodes.workers() - others
        assert len(own) == 3  # one for each CPU, and the one that has looked for CUDA
        process.send_signal(ending)
        assert process.wait() == status
        eventually(lambda own=own: not any(map(command_of, own)))


def test_nodes_that_do_not_share_the_blobs_are_refused(connect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # so the path leads elsewhere on a node
    (folder := Path("blobs")).mkdir()
    with (
        closing(connect(folder=folder)) as cluster,
        pytest.raises(AppleError, match=r"is refused\. It does not share the blobs.*BLOB_URL"),
    ):
        cluster.nodes()


def test_a_node_of_another_release_gets_no_work(remote, nodes, tmp_path, caplog):
    (record := tmp_path / "apple_registry-0.0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: apple-registry\nVersion: 0.0.1\n")
    nodes.add(PYTHONPATH=str(tmp_path))
    eventually(lambda: remote.cluster.nodes() and "It has APPLE 0.0.1" in caplog.text)
    assert remote.trainers["cpu"].size == 2


def test_a_lost_node_ends_its_task_and_the_others_go_on(remote, nodes):
    with bare_pool(remote.cluster) as pool:
        running = pool.run([errands.endless] * 2)
        pids = [next(running), next(running)]
        second = next(one for one in nodes.ray.worker_nodes if one._ray_params.num_gpus)
        for node in remote.cluster.nodes():
            node._term = 3  # or this would wait for a whole lease
        nodes.ray.remove_node(second, allow_graceful=False)
        with pytest.raises(WorkerLostError):
            next(running)
        eventually(lambda: not any(map(command_of, pids)))
        assert list(pool.run([partial(errands.echo, 1)] * 2)) == [1, 1]
