"""The kernels in `cuda/` as an operation of autograd. It never waits for the GPU.

At small shapes the host sets the pace, so a pass makes few tensors and prepares its launches once.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from math import ceil
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from apple_kernels import gemm
from apple_kernels.conv_glu.plan import PIECE, THREADS, Plan
from apple_kernels.cuda.driver import Chain, Kernel

_FORWARD, _BACKWARD = ("prepare", "forward"), ("input_slopes", "weight_slopes", "add_up")


def _addresses(*names: str) -> tuple[tuple[str, type[ctypes.c_void_p]], ...]:
    return tuple((name, ctypes.c_void_p) for name in names)


class _Call(ctypes.Structure):
    _fields_ = (
        *_addresses("kept", "outputs"),
        ("length", ctypes.c_int),
        ("dilation", ctypes.c_int),
    )


class _ForwardCall(_Call):
    _fields_ = _addresses("inputs", "weight", "bias", "behind")


class _BackwardCall(_Call):
    _fields_ = _addresses("output_slopes", "passed", "input_slopes", "weight_slopes", "bias_slopes")


def causal_conv_glu(
    plan: Plan,
    inputs_BTC: Tensor,
    weight_OKC: Tensor,
    bias_O: Tensor,
    behind_BT: Tensor,
    dilation: int,
) -> Tensor:
    (batch, length, width), outputs = inputs_BTC.shape, bias_O.shape[0] // 2
    if more := plan.inputs - width:
        inputs_BTC, weight_OKC = (
            functional.pad(one, (0, more)) for one in (inputs_BTC, weight_OKC)
        )
    if more := plan.outputs - outputs:
        weight_OKC, bias_O = (_padded_halves(one, more) for one in (weight_OKC, bias_O))
    if behind_BT.shape[0] != batch:
        behind_BT = behind_BT.expand(batch, length)
    gated_BTH: Tensor = _ConvGlu.apply(  # type: ignore[no-untyped-call]
        _aligned(inputs_BTC, torch.bfloat16),
        _aligned(weight_OKC, torch.float32),
        _aligned(bias_O, torch.float32),
        (_aligned(behind_BT, torch.int64), min(dilation, length), plan),
    )
    return gated_BTH[..., :outputs] if more else gated_BTH


class _ConvGlu(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, rest: tuple[Tensor, int, Plan]
    ) -> Tensor:
        (behind, dilation, plan), (batch, length, _) = rest, inputs.shape
        kept = inputs.new_empty(plan.kept_pieces * PIECE)
        outputs = inputs.new_empty(batch, length, plan.outputs)
        context.plan, context.call = plan, (length, dilation)
        given = map(Tensor.data_ptr, (inputs, weight, bias, behind))
        call = _ForwardCall(kept.data_ptr(), outputs.data_ptr(), length, dilation, *given)
        _chain(plan, _FORWARD, inputs.get_device()).launch(call)
        context.save_for_backward(kept, outputs)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(context: Any, output_slopes: Tensor) -> tuple[Tensor | None, ...]:
        plan, (kept, outputs) = context.plan, context.saved_tensors
        (batch, length, _), both = outputs.shape, 2 * plan.outputs
        output_slopes = _aligned(output_slopes, torch.bfloat16)
        passed = kept.new_empty(plan.passed_pieces * PIECE)
        slopes = (
            kept.new_empty(batch, length, plan.inputs),
            kept.new_empty(both, plan.taps, plan.inputs, dtype=torch.float32),
            kept.new_empty(both, dtype=torch.float32),
        )
        given = map(Tensor.data_ptr, (output_slopes, passed, *slopes))
        call = _BackwardCall(kept.data_ptr(), outputs.data_ptr(), *context.call, *given)
        _chain(plan, _BACKWARD, kept.get_device()).launch(call)
        return *slopes, None


@cache
def _chain(plan: Plan, names: Sequence[str], device_index: int) -> Chain:
    def link(name: str) -> tuple[Kernel, int]:
        if name in plan.tiles:
            blocks = min(plan.tiles[name], gemm.BLOCKS)
            return plan.program.kernel(name, THREADS, plan.shared_bytes(name)), blocks
        blocks = ceil(plan.threads[name] / gemm.PLAIN_THREADS)
        return plan.program.kernel(name, gemm.PLAIN_THREADS, 0), blocks

    with torch.cuda.device(device_index):
        return Chain([link(name) for name in names])


def _aligned(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    if tensor.dtype == dtype and tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)


def _padded_halves(tensor: Tensor, more: int) -> Tensor:
    """With zeros after the values' rows, and after the gates'."""
    padding = (0, 0) * (tensor.dim() - 1) + (0, more)
    return functional.pad(torch.unflatten(tensor, 0, (2, -1)), padding).flatten(0, 1)
