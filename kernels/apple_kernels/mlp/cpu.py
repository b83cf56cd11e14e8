"""Train run after run on one CPU thread. For parallel shards, call it from several processes.

The loop is compiled C. Where that cannot be had it is PyTorch's operators, with other bits.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from apple_kernels import host
from apple_kernels.mlp import compiled, stepwise
from apple_kernels.mlp.checks import check_indices
from apple_kernels.mlp.problem import Mlp, Optimizer, Run, Trained

# oneDNN uses AVX-512 where MKL, on AMD's processors, does not, but a call costs some 20 µs more.
_ONEDNN_FROM_MULTIPLICATIONS = 1_500_000
_HAS_ONEDNN = (
    hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def fingerprint(mlp: Mlp, optimizer: Optimizer) -> str:
    if code := compiled.library():
        return f"{host.processor()}; {compiled.fingerprint(code)}"
    parts = [
        host.processor(),
        torch.backends.cpu.get_cpu_capability(),
        f"torch {torch.__version__}",
        f"revision {stepwise.REVISION}",
        *host.settings(),
    ]
    return "; ".join(parts)


def train(mlp: Mlp, optimizer: Optimizer, runs: Sequence[Run]) -> list[Trained]:
    for run in runs:
        check_indices(mlp, run)
    if code := compiled.library():
        with host.one_thread(), host.no_denormals():
            return [compiled.train(code, mlp, optimizer, run) for run in runs]
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with host.one_thread(), host.no_denormals(), stepwise.full_precision(matmul):
        return [stepwise.train(mlp, optimizer, run, "cpu", _multiply) for run in runs]


def _multiply(left: Tensor, right: Tensor, room: Tensor) -> Tensor:
    if _HAS_ONEDNN and room.numel() * left.shape[1] >= _ONEDNN_FROM_MULTIPLICATIONS:
        product: Tensor = torch.ops.mkldnn._linear_pointwise.default(
            left, right.T, None, "none", [], ""
        )
        return product
    return torch.mm(left, right, out=room)
