"""What every back end promises."""

from dataclasses import fields, replace

import pytest
import torch

from apple_kernels.mlp import Mlp, Optimizer, Run, backend, forward, train
from benchmarks.mnist_shards import BATCH_SIZE, MLP, Digits
from tests.kernels.problems import (
    DEVICES,
    ONE_HIDDEN_LAYER,
    OTHER_DEPTHS,
    TWO_HIDDEN_LAYERS,
    Problem,
    away_from_the_kink,
    errors_against_float64,
    same_bits,
)

TOLERANCES = {"cpu": 2e-3, "torch": 2e-3, "fused": 1e-2, "grouped": 2e-2}
TABLE = Problem(13, (64,), 1, "adam", 32, decays=True)
CLASSES = Problem(15, (40,), 17, "sgd", 7, decays=True)
DEEP = Problem(50, (33, 17), 3, "adam", 20, decays=True)
DEEPER = replace(DEEP, hidden=(33, 17, 9))

on_each_device = pytest.mark.parametrize("device", DEVICES)


def tensors(run):
    return [getattr(run, field.name) for field in fields(run)]


@on_each_device
@pytest.mark.parametrize("problem", ONE_HIDDEN_LAYER + TWO_HIDDEN_LAYERS + OTHER_DEPTHS, ids=str)
def test_training_agrees_with_autograd_in_float64(problem, device):
    mlp, optimizer, run = problem.mlp, problem.optimizer, problem.run()
    name = backend(mlp, optimizer, device).name
    if name in ("fused", "grouped"):
        run = away_from_the_kink(mlp, run)

    [trained] = train(mlp, optimizer, [run], device)

    errors = errors_against_float64(mlp, optimizer, run, trained)
    assert all(error < TOLERANCES[name] for error in errors.values()), errors


@on_each_device
@pytest.mark.parametrize("problem", ONE_HIDDEN_LAYER + TWO_HIDDEN_LAYERS + OTHER_DEPTHS, ids=str)
def test_a_run_has_the_same_bits_alone_as_among_others(problem, device):
    runs = [problem.run(seed, rows=5 + 40 * seed, steps=1 + 2 * seed) for seed in range(3)]

    def trained(*indices):
        return train(problem.mlp, problem.optimizer, [runs[index] for index in indices], device)

    alone = [trained(index)[0] for index in range(3)]
    for index, among_others in zip((1, 2, 0, 1), trained(1, 2, 0, 1), strict=True):
        assert same_bits(among_others, alone[index])


@on_each_device
@pytest.mark.parametrize("problem", [TABLE, DEEP, DEEPER], ids=str)
def test_rows_outside_the_order_leave_no_trace(problem, device):
    run = problem.run()
    poison_1D = torch.full((1, problem.inputs), torch.nan)
    padded = replace(
        run,
        inputs_ND=torch.cat([poison_1D, run.inputs_ND, poison_1D]),
        targets_N=torch.cat([run.targets_N[:1], run.targets_N, run.targets_N[:1]]),
        order_M=run.order_M + 1,
    )
    assert same_bits(*train(problem.mlp, problem.optimizer, [run, padded], device))


@on_each_device
@pytest.mark.parametrize("problem", [ONE_HIDDEN_LAYER[6], TABLE, DEEP, DEEPER], ids=str)
def test_bits_do_not_depend_on_where_the_tensors_lie(problem, device):
    def misaligned(tensor):
        room = torch.empty(tensor.numel() + 1, dtype=tensor.dtype, device=device)
        return room[1:].view(tensor.shape).copy_(tensor)

    def strided(tensor):
        return torch.stack([tensor, tensor], dim=-1).to(device)[..., 0]

    run = problem.run()
    moved = [Run(*map(move, tensors(run))) for move in (misaligned, strided)]
    plain, *others = train(problem.mlp, problem.optimizer, [run, *moved], device)
    assert all(same_bits(plain, other) for other in others)


@on_each_device
@pytest.mark.parametrize("problem", [TABLE, DEEP, DEEPER], ids=str)
def test_training_changes_no_tensor_of_a_run(problem, device):
    run = Run(*(tensor.to(device) for tensor in tensors(problem.run())))
    before = [tensor.clone() for tensor in tensors(run)]
    train(problem.mlp, problem.optimizer, [run], device)
    assert all(map(torch.equal, tensors(run), before))


@on_each_device
def test_each_result_is_an_ordinary_tensor_that_holds_no_other_run(device):
    for trained in train(TABLE.mlp, TABLE.optimizer, [TABLE.run(0), TABLE.run(1)], device):
        assert trained.weights_P.device.type == "cpu"
        assert trained.weights_P.untyped_storage().nbytes() == 4 * TABLE.mlp.size
        assert not trained.weights_P.is_inference()


@on_each_device
def test_the_callers_precision_settings_neither_change_bits_nor_are_changed(device):
    problem = Problem(64, (64, 64), 16, "sgd", 64)
    arguments = (problem.mlp, problem.optimizer, [problem.run()], device)
    [plain] = train(*arguments)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            [hurried] = train(*arguments)
        assert torch.get_float32_matmul_precision() == "medium"
        assert torch.backends.cuda.matmul.fp32_precision == "tf32"
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert same_bits(plain, hurried)


@on_each_device
@pytest.mark.parametrize("problem", [CLASSES, DEEPER], ids=str)
def test_a_run_that_diverges_shows_it_and_spares_its_neighbours(problem, device):
    run = problem.run()
    wild = replace(run, rates_T=run.rates_T * 1e30)
    [alone] = train(problem.mlp, problem.optimizer, [run], device)
    diverged, neighbour = train(problem.mlp, problem.optimizer, [wild, run], device)
    assert not diverged.weights_P.isfinite().all()
    assert same_bits(neighbour, alone)


@on_each_device
@pytest.mark.parametrize("problem", [CLASSES, DEEP, DEEPER], ids=str)
@pytest.mark.parametrize("field", ["order_M", "targets_N"])
@pytest.mark.parametrize("side", ["below", "above"])
def test_a_row_or_class_that_does_not_exist_is_refused(problem, field, side, device):
    run = problem.run()
    if field == "order_M":
        run.order_M[-1] = -1 if side == "below" else len(run.inputs_ND)
    else:
        run.targets_N[run.order_M[-1]] = -1 if side == "below" else problem.outputs
    with pytest.raises(ValueError, match="does not exist"):
        train(problem.mlp, problem.optimizer, [run], device)


@pytest.mark.parametrize("field", [field.name for field in fields(Run)])
def test_a_tensor_of_the_wrong_type_is_refused_by_name(field):
    run = TABLE.run()
    wrong = replace(run, **{field: getattr(run, field).double()})
    with pytest.raises(ValueError, match=f"{field} must be .* but is torch.float64"):
        train(TABLE.mlp, TABLE.optimizer, [wrong], "cpu")


@pytest.mark.parametrize("field", ["weights_P", "inputs_ND", "rates_T"])
def test_a_tensor_that_is_too_short_is_refused_by_name(field):
    run = TABLE.run()
    wrong = replace(run, **{field: getattr(run, field)[:-1]})
    with pytest.raises(ValueError, match=f"{field} must be"):
        train(TABLE.mlp, TABLE.optimizer, [wrong], "cpu")


@on_each_device
@pytest.mark.parametrize("kind", ["sgd", "adam"])
def test_a_twentieth_of_mnist_teaches_nine_digits_in_ten(kind, device, shared_data):
    optimizer = Optimizer(kind, BATCH_SIZE)
    run = Digits.read(shared_data / "mnist", "train").runs(20, optimizer)[0]
    [trained] = train(MLP, optimizer, [run], device)
    assert Digits.read(shared_data / "mnist", "t10k").accuracy([trained.weights_P]) > 0.9


@on_each_device
def test_the_proximal_term_holds_the_weights_near_their_start(device):
    run = CLASSES.run(steps=30)

    def move(proximal):
        optimizer = replace(CLASSES.optimizer, proximal=proximal)
        return (train(CLASSES.mlp, optimizer, [run], device)[0].weights_P - run.weights_P).norm()

    assert move(20.0) < move(0.0) / 2
    with pytest.raises(ValueError, match="proximal term must be 0 or more"):
        move(-1.0)


@on_each_device
def test_no_runs_give_no_results(device):
    assert train(TABLE.mlp, TABLE.optimizer, [], device) == []


def test_forward_reads_the_flat_weights_layer_by_layer_and_scales_pixels():
    mlp = Mlp(inputs=2, hidden=(2,), outputs=1, loss="squared_error")
    weights_P = torch.tensor([1.0, -1, 5, 0, 0.5, 0.5, 2, 100, 7])
    pixels_ND = torch.tensor([[255, 51]], dtype=torch.uint8)
    # The units' sums are 1 + 1 + 0.5 and -1 + 0 + 0.5, and the ReLU drops the second.
    assert forward(mlp, weights_P, pixels_ND).item() == pytest.approx(2 * 2.5 + 7)
    assert forward(mlp, weights_P, pixels_ND / 255).item() == pytest.approx(2 * 2.5 + 7)
