"""All that a call yields comes to the host at once, and no run's result holds another's."""

import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from apple_kernels.mlp import Keys, Privacy, PrivateRun, private, train
from apple_kernels.mlp.arena import Arena
from apple_kernels.scratch import Scratch
from tests.kernels.hopper import on_hopper
from tests.kernels.problems import Problem


class Transfers(TorchDispatchMode):
    """Counts the operators that bring something from the GPU to the host."""

    count = 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        reads_gpu = any(getattr(argument, "is_cuda", False) for argument in arguments)
        on_host = result.is_cpu if torch.is_tensor(result) else isinstance(result, int | float)
        self.count += reads_gpu and on_host
        return result


def test_a_runs_weights_take_no_other_runs_along():
    arena = Arena.of(runs=3, size=5, report_size=2, scratch=Scratch("cpu"))
    weights_RP, reports_RB = torch.rand(3, 5), torch.rand(3, 2, dtype=torch.float64)
    arena.weights_RP.copy_(weights_RP)
    arena.reports_RB.copy_(reports_RB)

    weights, reports = arena.fetch()

    assert torch.equal(torch.stack(weights), weights_RP)
    assert torch.equal(reports, reports_RB)
    sent = pickle.dumps(weights[1])
    assert [own.numpy().tobytes() in sent for own in weights_RP] == [False, True, False]


@on_hopper
@pytest.mark.parametrize("hidden", [(33,), (33, 17), (33, 17, 9)], ids=str)
def test_a_call_takes_one_transfer(hidden):
    problem = Problem(50, hidden, 3, "adam", 20, decays=True)
    with Transfers() as transfers:
        train(problem.mlp, problem.optimizer, [problem.run(seed) for seed in range(4)], "cuda")
    assert transfers.count == 1


@on_hopper
def test_a_private_call_takes_one_transfer():
    problem = Problem(50, (33, 17), 3, "sgd", 1)
    plain, bounds_V = problem.run(rows=9), torch.arange(10, dtype=torch.int32)
    data = (plain.weights_P, plain.inputs_ND, plain.targets_N, bounds_V[:-1], bounds_V)
    run = PrivateRun(*data, plain.rates_T, 0, 4.0, Keys(b"a" * 32, b"b" * 32, b"c" * 32))
    with Transfers() as transfers:
        private.train(problem.mlp, problem.optimizer, Privacy(0.5, 1, 1), [run] * 4)
    assert transfers.count == 1
