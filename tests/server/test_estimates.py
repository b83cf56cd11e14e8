"""From a workload to seconds, and from rehearsed forgets to overheads."""

from dataclasses import replace

import pytest

from apple.api.tuning import Launches, Overheads
from apple_server.tuning.estimate import Machine
from apple_server.tuning.forgets import fit
from apple_server.tuning.rehearsal import Forget
from apple_server.tuning.workload import Amendment, Step, Successor, Workload

BLANK = Overheads(device="cpu", kind="table")


def workload(device, chains, rows=0, backend="fused"):
    cells = [10 * rows] * len(chains)
    successor = Successor("mlp", device, backend, chains, cells, cells)
    return Workload("table", len(chains), [rows], 10, [successor])


def test_on_the_cpu_shards_share_the_workers_and_run_faster_alone():
    machine, chain = Machine(2, 2, crowding={1: 1, 2: 1.25}), [Step(5, 100, [100], shards=8)]
    seconds = [machine.seconds(workload("cpu", [chain] * count)) for count in (1, 2, 3)]
    assert seconds == [4, 5, 10]


@pytest.mark.parametrize(("shared", "alone"), [(0, 2), (0.5, 3.2), (1, 8)])
def test_on_the_gpu_a_shard_alone_takes_its_part_of_the_launch(shared, alone):
    machine = Machine(2, 2, launches={"mlp": Launches(shared=shared)})
    chain = [Step(8, 100, [100] * 4, shards=4)]
    assert machine.seconds(workload("cuda", [chain])) == pytest.approx(alone)
    assert machine.seconds(workload("cuda", [chain] * 4)) == pytest.approx(8)


@pytest.mark.parametrize(("backend", "alone"), [("fused", 8), ("grouped", 2), ("torch", 3.2)])
def test_an_architecture_has_the_figures_of_the_back_end_that_trained_it(backend, alone):
    shares = {"mlp by fused": 1, "mlp by grouped": 0, "back end grouped": 1, "back end torch": 0.5}
    machine = Machine(2, 2, launches={name: Launches(shared=one) for name, one in shares.items()})
    chain = [Step(8, 100, [100] * 4, shards=4)]
    assert machine.seconds(workload("cuda", [chain], backend=backend)) == pytest.approx(alone)


def test_a_compilation_is_not_expected_again_but_setting_up_is():
    second = Step(2, 100, [100], shards=1)
    chains = [[replace(second, seconds=30, first=True, bound=second), second]]
    machine = Machine(2, 2, launches={"back end fused": Launches(setup=0.5)})
    assert [machine.seconds(workload(device, chains)) for device in ("cpu", "cuda")] == [4, 4.5]


def test_a_few_slices_are_cut_while_their_shards_train():
    costs = BLANK.model_copy(update={"slice": 0.5, "cut_cell": 0.1})
    machine = Machine(2, 8, launches={"mlp": Launches(shared=1)}, overheads=[costs])
    chain = [Step(3, 100, [100], shards=1)]
    few, many = (machine.seconds(workload("cuda", [chain] * n, rows=2)) for n in (4, 5))
    assert (few, many) == (3, 2.5 + 3)


def test_the_fit_foretells_a_larger_forget_despite_one_that_was_held_up():
    costs = BLANK.model_copy(update={"request": 0.2, "stage": 0.01, "loaded_cell": 1e-6})
    true, chain = Machine(2, 2, overheads=[costs]), [Step(0.01, 100, [100], shards=4)]
    works = [workload("cpu", [chain] * n, rows) for n in (1, 2, 4, 12) for rows in (30, 9000)]
    forgets = [Forget(work, true.seconds(work)) for work in works]
    forgets.append(Forget(works[0], 10 * forgets[0].seconds))

    fitted = replace(true, overheads=fit(forgets, Machine(2, 2), [BLANK]))

    larger = workload("cpu", [chain * 3] * 20, 50_000)
    assert fitted.seconds(larger) == pytest.approx(true.seconds(larger), rel=0.1)


def test_the_fit_finds_the_idle_machine_though_half_of_the_forgets_were_held_up():
    work = workload("cpu", [[Step(0.01, 100, [100], shards=1)]])
    forgets = [Forget(work, seconds) for seconds in [0.1, 0.3] * 10]
    fitted = Machine(2, 2, overheads=fit(forgets, Machine(2, 2), [BLANK]))
    assert fitted.seconds(work) == pytest.approx(0.1, rel=0.1)


def test_destruction_follows_a_short_training_and_hides_behind_a_long_one():
    machine = Machine(2, 2, overheads=[BLANK.model_copy(update={"destruction": 1, "block": 1})])
    short, long = (workload("cpu", [[Step(n, 100, [100], shards=1)]]) for n in (0.05, 9))
    assert (machine.seconds(short), machine.seconds(long)) == (2.05, 9)


def test_rewriting_holds_up_the_training_only_where_it_takes_a_core_from_it():
    machine = Machine(2, 2, overheads=[BLANK.model_copy(update={"rewritten_cell": 0.1})])
    work = workload("cpu", [[Step(9, 100, [100], shards=2)]] * 2, rows=4)
    assert [replace(machine, cores=cores).seconds(work) for cores in (2, 3)] == [11, 9]


def test_a_subtraction_reads_its_blocks_beside_their_rewriting_and_before_their_swap():
    costs = BLANK.model_copy(update={"rewritten_cell": 0.1, "block": 3})
    successor = Successor("ridge", "cpu", amendments=[Amendment(5, 0, 2, 0, 1)])
    work = Workload("table", 2, [2, 2], 10, [successor])
    moments = Machine(2, 2, overheads=[costs]).moments(work)
    assert (moments.published, moments.done) == (5 + 1, 5 + 1 + 2 * 3)


def test_a_task_on_the_gpu_is_opened_once_however_many_shards_it_has():
    machine = Machine(2, 2, launches={"mlp": Launches(shared=1, opening=3)})
    chain = [Step(1, 100, [100], shards=1)] * 2
    assert [machine.seconds(workload("cuda", [chain] * n)) for n in (0, 1, 4)] == [0, 5, 5]


def test_captured_shards_beyond_the_lanes_wait_for_a_wave_and_set_nothing_up():
    machine = Machine(2, 2, launches={"back end graphs": Launches(shared=1, shard_setup=1)})
    chain = [Step(8, 100, [100] * 20, shards=20)]
    works = (workload("cuda", [chain] * n, backend="graphs") for n in (1, 10, 20))
    assert list(map(machine.seconds, works)) == [4, 4 + 9, 8 + 9]


def test_the_gpu_goes_by_the_recorded_launch_that_is_nearest_in_size():
    machine = Machine(2, 2, launches={"mlp": Launches(shared=1)})
    alone, compiling = Step(2, 100, [100], shards=1), Step(60, 100, [100], shards=1, first=True)
    chain = [Step(5, 100, [100] * 8, shards=8, peers=[alone, compiling])]
    assert [machine.seconds(workload("cuda", [chain] * n)) for n in (1, 6)] == [2, 5]


def test_the_moment_of_publishing_tells_the_request_from_what_follows_it():
    work = workload("cpu", [[Step(0.01, 100, [100], shards=1)]])
    (fitted,) = fit([Forget(work, 1, published=0.1)] * 5, Machine(2, 2), [BLANK])
    moments = Machine(2, 2, overheads=[fitted]).moments(work)
    assert (moments.published, moments.done) == pytest.approx((0.1, 1), rel=0.05)
