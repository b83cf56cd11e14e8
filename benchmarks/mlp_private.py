"""The fused DP-SGD trainer against Opacus, and against our own step without privacy, on MNIST.

Usage: python -m benchmarks.mlp_private DATA [--json FILE]
"""

import math
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from torch import Tensor, nn

from apple_kernels.mlp import Keys, Optimizer, Privacy, PrivateRun, Run, private, train
from benchmarks.kernel_figures import Figure, card, check_accuracy, parser, report
from benchmarks.mlp_gpu import SHARDS, least_seconds, on_device, seconds
from benchmarks.mnist_shards import BATCH_SIZE, EPOCHS, MLP, Digits

ROWS, BATCH = 60_000 // SHARDS, 1024
STEPS = math.ceil(EPOCHS * ROWS / BATCH)
PRIVACY = Privacy(sample_rate=BATCH / ROWS, clip=1.0, noise=4.0)
RATE = 1.0
SGD = Optimizer("sgd", BATCH)
KERNEL = "MLP with DP-SGD"


def private_run(seed: int, run: Run) -> PrivateRun:
    keys = Keys(*(bytes([seed, purpose]) * 16 for purpose in range(3)))
    bounds_V, rates_T = torch.arange(ROWS + 1, dtype=torch.int32), torch.full((STEPS,), RATE)
    data = run.weights_P, run.inputs_ND, run.targets_N
    return PrivateRun(*data, bounds_V[:-1], bounds_V, rates_T, 0, BATCH, keys)


def plain_run(run: Run, batch_size: int) -> Run:
    """As many rows as the private one takes on average."""
    order_M = run.order_M.repeat(2)[: STEPS * BATCH]
    return replace(
        run, order_M=order_M, rates_T=run.rates_T[:1].repeat(STEPS * BATCH // batch_size)
    )


class OpacusShard:
    """With TF32 and the data on the GPU. Setting up and drawing the batches are not timed."""

    def __init__(self, run: Run, mode: str) -> None:
        self.inputs_ND, self.targets_N = run.inputs_ND / 255, run.targets_N
        drawn_TN = torch.rand(STEPS, ROWS, device="cuda") < PRIVACY.sample_rate
        self.batches = [drawn_N.nonzero()[:, 0] for drawn_N in drawn_TN]
        self.layers = [nn.Linear(*shape, device="cuda") for shape in MLP.shapes]
        for layer, (matrix, bias) in zip(self.layers, MLP.layers(run.weights_P), strict=True):
            layer.load_state_dict({"weight": matrix.T, "bias": bias})

        module = nn.Sequential(self.layers[0], nn.ReLU(), self.layers[1])
        descent = torch.optim.SGD(module.parameters(), RATE)
        settings = {"noise_multiplier": PRIVACY.noise, "expected_batch_size": BATCH}
        clip = {"max_grad_norm": PRIVACY.clip}
        self.loss: Any = nn.CrossEntropyLoss()
        if mode == "hooks":
            self.module = GradSampleModule(module)
            self.optimizer = DPOptimizer(descent, **settings, **clip)
        else:
            self.module = GradSampleModuleFastGradientClipping(module, **clip)
            self.optimizer = DPOptimizerFastGradientClipping(descent, **settings, **clip)
            self.loss = DPLossFastGradientClipping(self.module, self.optimizer, self.loss)

    def train(self) -> None:
        for rows_B in self.batches:
            self.optimizer.zero_grad()
            self.loss(self.module(self.inputs_ND[rows_B]), self.targets_N[rows_B]).backward()
            self.optimizer.step()

    def weights(self) -> Tensor:
        parts = [part for layer in self.layers for part in (layer.weight.T.flatten(), layer.bias)]
        return torch.cat(parts).detach()


def opacus(runs: Sequence[Run], test: Digits, mode: str) -> tuple[float, float]:
    """One training of all shards, after one shard that warms up."""
    warm_up, *shards = (OpacusShard(run, mode) for run in (runs[0], *runs))
    warm_up.train()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for shard in shards:
        shard.train()
        shard.optimizer.zero_grad(set_to_none=True)
    torch.cuda.synchronize()
    taken = time.perf_counter() - start
    return taken, test.accuracy([shard.weights() for shard in shards])


def figures(data: Path) -> Iterator[Figure]:
    warnings.filterwarnings("ignore", "Full backward hook")
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    torch.manual_seed(0)
    digits, test = (Digits.read(data / "mnist", part) for part in ("train", "t10k"))
    runs = [on_device(run) for run in digits.runs(SHARDS, SGD)]
    fused = partial(private.train, MLP, SGD, PRIVACY, list(map(private_run, range(SHARDS), runs)))
    own = seconds(fused)
    least = least_seconds(MLP, SHARDS * STEPS * BATCH, SHARDS * ROWS)
    job = f"784-128-10, SGD, {SHARDS} shards, batch {BATCH:,}"
    accuracy = test.accuracy(fused())
    case = f"{job}, {accuracy:.2%} right"
    for mode in ("hooks", "ghost"):
        peer, theirs = opacus(runs, test, mode)
        check_accuracy(accuracy, theirs)
        name = f"Opacus, {mode}, {theirs:.2%} right"
        yield Figure(KERNEL, case, own, name, peer, least, card(), 100)

    # The plain trainer is laid out for small batches, and takes these rows faster in them.
    for batch_size, what, target in ((BATCH, "steps", 1 / 1.5), (BATCH_SIZE, "rows", None)):
        plain = [plain_run(run, batch_size) for run in runs]
        peer = seconds(partial(train, MLP, Optimizer("sgd", batch_size), plain, "cuda"))
        name = f"Ours without privacy, batch {batch_size:,}"
        yield Figure(KERNEL, f"{job}, for as many {what}", own, name, peer, least, card(), target)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path, help="the folder of public datasets")
    given = arguments.parse_args()
    report(figures(given.data), given.json)
