"""The runs of one launch on the device, as `cuda/shard.cuh` reads them."""

import ctypes
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from apple_kernels.cnn.plan import Plan
from apple_kernels.cnn.problem import Augmentation, Optimizer, Run, Trained
from apple_kernels.scratch import Scratch

_ADDRESSES = ("runs", "weights", "anchors", "losses", "memory", "clock")
_SETTINGS = ("dropout", "temperature", "weight_decay", "epsilon", "proximal")


class Call(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in _ADDRESSES),
        *((name, ctypes.c_int) for name in ("ahead", "shift", "flip")),
        *((name, ctypes.c_float) for name in ("warp", "mean_pull", "square_pull", *_SETTINGS)),
    )


class Launch:
    def __init__(
        self,
        plan: Plan,
        sources_W: Tensor,
        optimizer: Optimizer,
        augmentation: Augmentation,
        runs: Sequence[Run],
        scratch: Scratch,
    ) -> None:
        self._runs, self._scratch, count = runs, scratch, len(runs)
        states_RP = scratch.zeros(count, 1 + plan.net.size)
        for state_P, run in zip(states_RP[:, 1:], runs, strict=True):
            state_P.copy_(run.state_P, non_blocking=True)
        self._weights_RW = scratch.empty(count, plan.parameters)
        torch.index_select(states_RP, 1, sources_W, out=self._weights_RW)
        self._losses_RB = scratch.empty(count, plan.batch, dtype=torch.float64).zero_()
        self.memory_RM = scratch.empty(count, plan.memory_bytes, dtype=torch.uint8).zero_()
        self.clock = scratch.empty(1, dtype=torch.int32).zero_()

        # A running product has the same bits at any length, which a vectorised power need not.
        steps = max(len(run.rates_T) for run in runs)
        first_T, second_T = (1 - np.full(steps, beta).cumprod() for beta in optimizer.betas)
        boosts_T2 = np.stack([1 / first_T, 1 / np.sqrt(second_T)], 1)
        boosts = scratch.copy(torch.from_numpy(boosts_T2).float())
        entries = np.array([self._entry(run, boosts) for run in runs], np.uint64)
        tensors = (
            scratch.copy(torch.from_numpy(entries.view(np.int64))),
            self._weights_RW,
            scratch.copy(self._weights_RW) if optimizer.proximal else self._weights_RW,
            *(self._losses_RB, self.memory_RM, self.clock),
        )
        self.call = Call(
            *(tensor.data_ptr() for tensor in tensors),
            *(0, augmentation.shift, augmentation.flip, augmentation.warp),
            *(1 - beta for beta in optimizer.betas),
            *(getattr(optimizer, name) for name in _SETTINGS),
        )

    def results(self, places_P: Tensor) -> list[Trained]:
        states_RP = self._scratch.empty(len(self._runs), len(places_P))
        torch.index_select(self._weights_RW, 1, places_P, out=states_RP)
        # A tensor for each run, so that keeping one run's state does not keep another's.
        return [
            Trained(state_P.clone(), sum(losses) / run.rows_TB.numel())
            for run, state_P, losses in zip(
                self._runs, states_RP.cpu(), self._losses_RB.tolist(), strict=True
            )
        ]

    def _entry(self, run: Run, boosts_T2: Tensor) -> list[int]:
        tensors = (run.pixels_NHWC, run.targets_N, run.rows_TB, run.rates_T, boosts_T2)
        halves = [half for key in (run.draws, run.noise) for half in divmod(key, 1 << 64)[::-1]]
        addresses = [self._scratch.reach(tensor).data_ptr() for tensor in tensors]
        return [*addresses, len(run.rates_T), *halves]
