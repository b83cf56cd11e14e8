"""Choose between the fused kernels and the reference, by the device, the type and the shape."""

import torch
from torch import Tensor

from apple_kernels import gemm
from apple_kernels.conv_glu import fused, reference
from apple_kernels.conv_glu.plan import Plan
from apple_kernels.cuda import nvrtc


def causal_conv_glu(
    inputs_BTC: Tensor, weight_OKC: Tensor, bias_O: Tensor, behind_BT: Tensor, dilation: int
) -> Tensor:
    """[B, T, O / 2]. Tap k reads the place k * dilation back, or zeros if that is too far.

    `behind_BT` says how far each place may look back: to the start of its document, or of its row.
    """
    arguments = (inputs_BTC, weight_OKC, bias_O, behind_BT, dilation)
    _check(*arguments)
    if inputs_BTC.is_cuda and _in_bfloat16(inputs_BTC) and gemm.runs_here(inputs_BTC.device):
        plan = Plan.of(inputs_BTC.shape, weight_OKC.shape)
        if plan.is_covered:
            return fused.causal_conv_glu(plan, *arguments)
    return reference.causal_conv_glu(*arguments)


def fingerprint(inputs: tuple[int, int, int], weight: tuple[int, int, int]) -> list[str]:
    """What the operation adds to the fingerprint of bfloat16 work on this GPU, at these shapes."""
    plan = Plan.of(inputs, weight)
    if not (gemm.runs_here() and plan.is_covered):
        return []
    return [f"nvrtc {nvrtc.version()}", f"conv-glu {plan.program.digest}"]


def _in_bfloat16(inputs_BTC: Tensor) -> bool:
    if torch.is_autocast_enabled("cuda") and inputs_BTC.dtype != torch.float64:
        return torch.get_autocast_dtype("cuda") == torch.bfloat16
    return inputs_BTC.dtype == torch.bfloat16


def _check(
    inputs_BTC: Tensor, weight_OKC: Tensor, bias_O: Tensor, behind_BT: Tensor, dilation: int
) -> None:
    """Before a kernel reads past the end of a tensor."""
    tensors = (inputs_BTC, weight_OKC, bias_O, behind_BT)
    if not (
        inputs_BTC.dim() == weight_OKC.dim() == 3
        and inputs_BTC.shape[2] == weight_OKC.shape[2]
        and bias_O.shape == weight_OKC.shape[:1]
        and bias_O.shape[0] % 2 == 0
        and behind_BT.shape in (inputs_BTC.shape[:2], (1, inputs_BTC.shape[1]))
    ):
        raise ValueError(
            "The shapes must be [B, T, C], [O, K, C], [O] and [B or 1, T], with O even, "
            f"but are {', '.join(str(list(tensor.shape)) for tensor in tensors)}."
        )
    if not inputs_BTC.device == weight_OKC.device == bias_O.device == behind_BT.device:
        raise ValueError(f"The inputs are on {inputs_BTC.device}. Move the other tensors there.")
    if dilation < 1:
        raise ValueError(f"The dilation must be at least 1, not {dilation}.")
