"""What each architecture takes on a GPU besides its steps, and how shards share a launch."""

from statistics import median

from apple.api.tuning import Launches
from apple.recipe import Device
from apple_server.tuning.estimate import Machine
from apple_server.tuning.rehearsal import Rehearsal

SHARDS, SHARD_ROWS = 8, 500
IN_TWO_STEPS = {"slices": 2}
OPENINGS = 5
"""How many forgets show what an architecture's task takes besides its stages."""
ON_A_GPU = {
    "gated-conv": "text",
    "mlp": "image",
    "linear": "image",
    "cnn": "image",
    "resnet": "image",
}
"""With the kind that each is tried on. The last of a back end stands for those that are not."""


def measure_launches(rehearsal: Rehearsal, device: Device) -> dict[str, Launches]:
    """One shard against several, in two steps of which the second is twice the work."""

    def steps(arch: str, shards: int) -> tuple[str, float, float]:
        recipe = {"arch": arch, "shards": shards, **IN_TWO_STEPS}
        rehearsal.train(f"{ON_A_GPU[arch]}s-{shards}", device, True, f"{arch}-{shards}", **recipe)
        first, *_, second = rehearsal.last_stages(2 * shards)
        return first.backend, max(first.seconds - second.seconds / 2, 0), second.seconds

    for kind in dict.fromkeys(ON_A_GPU.values()):
        for shards in (1, SHARDS):
            rehearsal.add(f"{kind}s-{shards}", kind, shards * SHARD_ROWS)
    launches = {}
    for arch in ON_A_GPU:
        steps(arch, 1)  # compiles
        (backend, setup, alone), (_, setups, together) = steps(arch, 1), steps(arch, SHARDS)
        launches[arch] = launches[f"back end {backend}"] = Launches(
            shared=min(max((SHARDS - together / alone) / (SHARDS - 1), 0), 1),
            setup=setup,
            shard_setup=max(setups - setup, 0) / (SHARDS - 1),
        )
    return launches


def with_openings(rehearsal: Rehearsal, machine: Machine, device: Device) -> dict[str, Launches]:
    """A task builds its module, and may try a capture, before the first step's clock starts.

    So that is found as what the `machine` leaves unexplained of a brief forget.
    """
    launches = dict(machine.launches)
    for arch, kind in ON_A_GPU.items():
        rehearsal.add(arch, kind, SHARD_ROWS)
        rehearsal.train(arch, device, arch=arch, shards=1, slices=2, epochs=1, min_steps=1)
        forgets = [rehearsal.forget(arch, 1) for _ in range(OPENINGS)]
        opening = median(
            (one.published or 0) - machine.moments(one.work).published for one in forgets
        )
        backend = forgets[0].work.successors[0].backend
        found = launches[arch].model_copy(update={"opening": max(opening, 0)})
        launches[arch] = launches[f"back end {backend}"] = found
    return launches
