"""All that a call on the GPU yields, in one buffer, so that it reaches the host in one transfer."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from apple_kernels.scratch import Scratch


@dataclass(frozen=True)
class Arena:
    """The runs' reports as float64, and then their weights."""

    words: Tensor
    runs: int
    report_size: int

    @classmethod
    def of(cls, runs: int, size: int, report_size: int, scratch: Scratch) -> Self:
        return cls(scratch.empty(runs * (2 * report_size + size)), runs, report_size)

    @property
    def reports_RB(self) -> Tensor:
        return self.words[: self._report_words].view(torch.float64).view(self.runs, -1)

    @property
    def weights_RP(self) -> Tensor:
        return self.words[self._report_words :].view(self.runs, -1)

    def fetch(self) -> tuple[list[Tensor], Tensor]:
        """Each run's weights, and the reports. They are ready once the scratch has closed.

        Each run's tensor has a storage of its own, so saving or sending it takes no other run
        along. But the memory is freed only with the last of them, so a cache must keep copies.
        """
        host = Arena(self.words.to("cpu", non_blocking=True), self.runs, self.report_size)
        return list(map(torch.from_numpy, host.weights_RP.numpy())), host.reports_RB

    @property
    def _report_words(self) -> int:
        return 2 * self.runs * self.report_size
