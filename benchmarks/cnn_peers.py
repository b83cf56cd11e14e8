"""A `cnn` trained by deterministic cuDNN at its fastest: the peers of `benchmarks.cnn`."""

import copy
import time
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from apple.models.cnn.model import Cnn
from apple.models.nets.descent import Run
from apple.models.nets.state import load, saved, tensors_of
from apple_kernels.scratch import Scratch

STEPS_IN_A_GRAPH = 7
"""It divides the benchmark's 938."""


class Grouped(nn.Module):
    """Several shards' modules as one, with a group of channels for each."""

    def __init__(self, module: nn.Sequential, shards: int) -> None:
        super().__init__()
        *layers, _, _, head = module
        self.maps = nn.Sequential(*(_widened(layer, shards) for layer in layers))
        self.weight = nn.Parameter(torch.empty(shards * head.out_features, head.in_features))
        self.bias = nn.Parameter(torch.empty(shards * head.out_features))
        self.shards = shards

    def forward(self, images_BCHW: Tensor) -> Tensor:
        features_SBF = (
            self.maps(images_BCHW).reshape(len(images_BCHW), self.shards, -1).transpose(0, 1)
        )
        weight_SCF, bias_SC = (t.unflatten(0, (self.shards, -1)) for t in (self.weight, self.bias))
        return torch.baddbmm(bias_SC[:, None], features_SBF, weight_SCF.mT).flatten(0, 1)


class Peer:
    """bfloat16, channels last, fused AdamW and CUDA graphs. It trains `together` shards at once.

    Its batches are gathered, augmented and scaled beforehand, and that is not timed.
    """

    def __init__(self, net: Cnn, together: int) -> None:
        self.net, self.together, (height, width, colours) = net, together, net.shape
        module = net.module() if together == 1 else Grouped(net.module(), together)
        self.module = module.cuda().to(memory_format=torch.channels_last)
        weights, self.rate = list(self.module.parameters()), torch.zeros((), device="cuda")
        groups = [
            {
                "params": [w for w in weights if w.dim() > 1],
                "weight_decay": net.recipe.weight_decay,
            },
            {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0},
        ]
        self.optimizer = torch.optim.AdamW(
            groups, self.rate, (0.9, 0.99), fused=True, capturable=True
        )
        batch = net.recipe.batch_size
        images = (STEPS_IN_A_GRAPH, batch, height, width, together * colours)
        self.rooms = (
            torch.rand(images, dtype=torch.bfloat16, device="cuda"),
            torch.zeros(STEPS_IN_A_GRAPH, together * batch, dtype=torch.int64, device="cuda"),
            torch.zeros(STEPS_IN_A_GRAPH, device="cuda"),
        )
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        # cuDNN tries its deterministic algorithms, and keeps the fastest.
        with torch.backends.cudnn.flags(True, benchmark=True, deterministic=True):
            with torch.cuda.stream(stream := torch.cuda.Stream()):
                self._steps()
            with torch.cuda.graph(self.graph, stream=stream):
                self._steps()

    def train(self, runs: Sequence[Run]) -> tuple[list[dict], float]:
        """The shards' tensors, and the seconds that their steps took."""
        waves = (runs[at : at + self.together] for at in range(0, len(runs), self.together))
        results = [self._train(wave) for wave in waves]
        return [one for wave, _ in results for one in wave], sum(time for _, time in results)

    @torch.no_grad()
    def _train(self, runs: Sequence[Run]) -> tuple[list[dict], float]:
        modules, scratch = [self.net.module().cuda() for _ in runs], Scratch("cuda")
        for module, run in zip(modules, runs, strict=True):
            load(tensors_of(module), run.start)
        own, *theirs = (_floats(module) for module in (self.module, *modules))
        for tensor, *parts in zip(own, *theirs, strict=True):
            tensor.copy_(torch.cat(parts))
        for moments in self.optimizer.state.values():
            torch._foreach_zero_(list(moments.values()))
        batches = [next(run.batches(scratch, len(run.rates_T)))[0] for run in runs]
        images, classes = (torch.cat(parts, -1) for parts in zip(*batches, strict=True))
        plan = ((images / 255).bfloat16(), classes, runs[0].rates_T.cuda())

        torch.cuda.synchronize()
        started = time.perf_counter()
        for parts in zip(*(part.split(STEPS_IN_A_GRAPH) for part in plan), strict=True):
            for room, part in zip(self.rooms, parts, strict=True):
                room.copy_(part)
            self.graph.replay()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started

        for tensor, *parts in zip(own, *theirs, strict=True):
            torch._foreach_copy_(parts, tensor.chunk(len(parts)))
        return [saved(tensors_of(module)) for module in modules], seconds

    def _steps(self) -> None:
        for images_BHWC, classes_B, rate in zip(*self.rooms, strict=True):
            self.rate.copy_(rate)
            self.optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                outputs_BC = self.module(images_BHWC.permute(0, 3, 1, 2))
                loss = functional.cross_entropy(outputs_BC, classes_B, reduction="sum")
            loss.backward(torch.full_like(loss, 1 / self.net.recipe.batch_size))
            self.optimizer.step()


def _widened(layer: nn.Module, times: int) -> nn.Module:
    if isinstance(layer, nn.Conv2d):
        sizes = (times * layer.in_channels, times * layer.out_channels, layer.kernel_size)
        return nn.Conv2d(*sizes, padding=layer.padding, groups=times, bias=False)
    if isinstance(layer, nn.BatchNorm2d):
        return nn.BatchNorm2d(times * layer.num_features)
    return copy.copy(layer)


def _floats(module: nn.Module) -> list[Tensor]:
    """In the same order for a shard's module and a `Grouped` one."""
    layers = [layer for layer in module.modules() if layer is not module] + [module]
    tensors = (t for layer in layers for t in (*layer.parameters(False), *layer.buffers(False)))
    return [tensor for tensor in tensors if tensor.is_floating_point()]
