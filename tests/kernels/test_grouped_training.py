"""What the grouped trainer does beyond the promises of test_mlp.py."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from apple_kernels.grouped import plan, training
from apple_kernels.grouped.plan import Kind, Plan
from apple_kernels.mlp import backend, reference, unfused
from tests.kernels.hopper import needs_nvrtc, on_hopper
from tests.kernels.problems import Problem, away_from_the_kink, errors_against_float64, same_bits

DEEP = Problem(70, (130, 64, 65), 3, "adam", 20, decays=True)
# Between them: one tile of outputs and many, one band and several, whole tiles and parts of them.
AWKWARD = [
    DEEP,
    Problem(1, (), 2, "sgd", 1),
    Problem(768, (), 1000, "adam", 200, decays=True),
    Problem(64, (), 64, "sgd", 64, proximal=True),
    Problem(129, (), 65, "sgd", 65, pixels=True),
    Problem(784, (1024, 1024), 10, "sgd", 64, pixels=True, decays=True),
    Problem(33, (600, 7, 70, 9), 1, "adam", 150, proximal=True),
]


def forward_on_rounded_operands(mlp, weights_P, inputs_ND):
    def rounded(tensor):
        return tensor + (tensor.bfloat16() - tensor).detach()

    values = inputs_ND.double()
    values = values / 255 if inputs_ND.dtype == torch.uint8 else rounded(values)
    for matrix, bias in mlp.layers(weights_P):
        sums = values @ rounded(matrix) + bias
        sums.register_hook(lambda errors: rounded(errors * len(errors)) / len(errors))
        values = rounded(sums.relu())
    return sums


@needs_nvrtc
def test_the_kernel_compiles_for_hopper_without_a_gpu():
    assert plan.program(adam=True, proximal=True).cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize("problem", AWKWARD, ids=str)
def test_no_job_starts_before_what_it_reads_is_made_or_changes_what_is_still_read(problem):
    jobs = Plan(problem.mlp, bands=2).jobs()
    spans = {(kind, layer): (needs, end) for kind, layer, end, needs in jobs}
    last = len(problem.hidden)

    def follows(later, earlier):
        return spans[later][0] >= spans[earlier][1]

    errors = (Kind.LOSS if problem.outputs > plan.SIDE else Kind.FORWARD, last)
    assert errors[0] == Kind.FORWARD or follows(errors, (Kind.FORWARD, last))
    for layer in range(last, -1, -1):
        assert follows((Kind.UPDATE, layer), errors)
        assert follows((Kind.BIASES, layer), errors)
        if layer:
            assert follows((Kind.FORWARD, layer), (Kind.FORWARD, layer - 1))
            assert follows((Kind.BACKWARD, layer), errors)
            errors = (Kind.BACKWARD, layer)
            assert follows((Kind.UPDATE, layer), errors)


@on_hopper
@pytest.mark.parametrize("problem", AWKWARD, ids=str)
def test_awkward_shapes_agree_with_float64(problem, monkeypatch):
    """Deep layers add up the rounding of their operands, so a closer check rounds them alike."""
    run = away_from_the_kink(problem.mlp, problem.run())
    [trained] = training.train(problem.mlp, problem.optimizer, [run])
    for forward, tolerance in ((reference.forward, 3e-2), (forward_on_rounded_operands, 1e-2)):
        monkeypatch.setattr(reference, "forward", forward)
        errors = errors_against_float64(problem.mlp, problem.optimizer, run, trained)
        assert all(error < tolerance for error in errors.values()), errors


@on_hopper
def test_a_rate_of_zero_gives_back_every_bit_of_the_weights():
    run = DEEP.run()
    [trained] = training.train(DEEP.mlp, DEEP.optimizer, [replace(run, rates_T=0 * run.rates_T)])
    assert torch.equal(trained.weights_P, run.weights_P)


@on_hopper
def test_slow_moments_follow_float64_over_many_steps():
    problem = Problem(40, (), 5, "adam", 16)
    optimizer, run = replace(problem.optimizer, betas=(0.999, 0.9999)), problem.run(steps=500)
    [trained] = training.train(problem.mlp, optimizer, [run])
    errors = errors_against_float64(problem.mlp, optimizer, run, trained)
    assert all(error < 1e-2 for error in errors.values()), errors


@on_hopper
@pytest.mark.parametrize("problem", [DEEP, AWKWARD[4]], ids=str)
def test_more_runs_than_blocks_keep_their_bits_side_by_side_on_two_streams(problem):
    runs = [problem.run(seed, rows=20 + seed % 50, steps=1 + seed % 9) for seed in range(450)]
    alone = [training.train(problem.mlp, problem.optimizer, [run])[0] for run in runs]

    def together(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            return training.train(problem.mlp, problem.optimizer, runs)

    with ThreadPoolExecutor(2) as threads:
        for trained in threads.map(together, range(4)):
            assert all(map(same_bits, trained, alone))


@on_hopper
@pytest.mark.parametrize("batch_size", [20, 10**12])
def test_runs_that_go_in_turns_keep_their_bits(batch_size, monkeypatch):
    optimizer = replace(DEEP.optimizer, batch_size=batch_size)
    runs = [DEEP.run(seed, steps=1 + 3 * seed) for seed in range(3)]
    together = training.train(DEEP.mlp, optimizer, runs)
    monkeypatch.setattr(training, "ROOM_BYTES", 1)
    assert all(map(same_bits, training.train(DEEP.mlp, optimizer, runs), together))


@on_hopper
def test_a_long_run_keeps_its_bits_while_its_neighbours_saturate_the_memory():
    problem = AWKWARD[5]
    run = problem.run(steps=300)
    [alone] = training.train(problem.mlp, problem.optimizer, [run])
    together = training.train(problem.mlp, problem.optimizer, [run] * 20)
    assert all(same_bits(alone, one) for one in together)


@on_hopper
def test_more_layers_than_the_table_holds_go_to_pytorch():
    def name(layers):
        return backend(replace(DEEP.mlp, hidden=(8,) * (layers - 1)), DEEP.optimizer, "cuda").name

    assert (name(plan.MOST_LAYERS), name(plan.MOST_LAYERS + 1)) == ("grouped", "torch")


@pytest.mark.gpu
def test_the_back_end_of_other_cards_agrees_with_float64():
    run = DEEP.run()
    [trained] = unfused.train(DEEP.mlp, DEEP.optimizer, [run])
    errors = errors_against_float64(DEEP.mlp, DEEP.optimizer, run, trained)
    assert all(error < 2e-3 for error in errors.values()), errors
