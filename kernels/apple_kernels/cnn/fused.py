"""Train all runs together: each kernel of a step is launched once, with the run in its grid."""

from collections.abc import Sequence

import torch

from apple_kernels import gemm
from apple_kernels.cnn import plan
from apple_kernels.cnn.launch import Launch
from apple_kernels.cnn.problem import Augmentation, ConvNet, Optimizer, Run, Trained, check
from apple_kernels.cnn.program import Loaded, loaded, program
from apple_kernels.cuda import nvrtc
from apple_kernels.scratch import Scratch

PROCEDURE = 1
"""Goes up with any change to the Python code that changes trained bits."""
STEPS_IN_A_GRAPH = 4
MOST_RUNS = 64
"""More fill the card no better."""


def can_train(net: ConvNet, optimizer: Optimizer) -> bool:
    return plan.covers(net, optimizer.batch_size) and gemm.runs_here()


def fingerprint(net: ConvNet, optimizer: Optimizer) -> list[str]:
    """What the kernels add to that of the card and of PyTorch."""
    digest = program(net, optimizer.batch_size).digest
    return [f"nvrtc {nvrtc.version()}", f"cnn {PROCEDURE} {digest}"]


def most_runs(net: ConvNet, optimizer: Optimizer, image_bytes: int) -> int:
    """How many to give `train` at once, if none has more images than that. It changes no bit."""
    own = program(net, optimizer.batch_size).plan
    each = own.memory_bytes + 4 * 4 * own.parameters + image_bytes
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return min(max((torch.cuda.mem_get_info()[0] + cached) // 2 // each, 1), MOST_RUNS)


def train(
    net: ConvNet, optimizer: Optimizer, augmentation: Augmentation, runs: Sequence[Run]
) -> list[Trained]:
    """On the current GPU. A run's tensors may be there or on the CPU."""
    if not can_train(net, optimizer):
        raise ValueError(
            f"The kernels do not take {net} in batches of {optimizer.batch_size} on this machine. "
            "Ask `can_train` first."
        )
    if not (0 <= optimizer.dropout < 1 and 0 <= augmentation.shift < 1 << 29):
        raise ValueError("The dropout must be from 0 to below 1, and the shift 0 or more pixels.")
    for run in runs:
        check(net, optimizer, run)
    if not runs:
        return []

    own = loaded(net, optimizer.batch_size, torch.cuda.current_device())
    order = sorted(range(len(runs)), key=lambda index: -len(runs[index].rates_T))
    longest_first = [runs[index] for index in order]
    with Scratch("cuda") as scratch, torch.no_grad():
        launch = Launch(own.plan, own.sources_W, optimizer, augmentation, longest_first, scratch)
        own.kernels[own.plan.begin].launch(len(runs) * own.plan.begin.blocks, launch.call)
        _take_steps(own, launch, [len(run.rates_T) for run in longest_first])
        results = dict(zip(order, launch.results(own.places_P), strict=True))
    return [results[index] for index in range(len(runs))]


def _take_steps(own: Loaded, launch: Launch, lengths: Sequence[int]) -> None:
    """The blocks of a run that has ended return at once. When half have, the grid shrinks."""
    graphs, width, going = [], 2 * len(lengths), len(lengths)
    for step in range(0, lengths[0], STEPS_IN_A_GRAPH):
        while lengths[going - 1] <= step:
            going -= 1
        if 2 * going <= width:
            graphs.append(_captured(own, launch, width := going))
        graphs[-1].replay()
    torch.cuda.current_stream().synchronize()


def _captured(own: Loaded, launch: Launch, runs: int) -> torch.cuda.CUDAGraph:
    graph, call = torch.cuda.CUDAGraph(), launch.call
    with torch.cuda.stream(own.stream):
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            early = False  # the first kernel must find the clock set
            for call.ahead in range(STEPS_IN_A_GRAPH):
                for grid in own.plan.step:
                    own.kernels[grid].launch(runs * grid.blocks, call, early=early)
                    early = True
            launch.clock += STEPS_IN_A_GRAPH
        finally:
            graph.capture_end()
    return graph
