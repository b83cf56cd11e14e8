"""What each architecture takes on a GPU besides its steps, and how shards share a launch."""

from statistics import median
from typing import Any

from apple.api.tuning import Launches
from apple.recipe import Device
from apple_server.tuning.estimate import Machine
from apple_server.tuning.gpu import names_for
from apple_server.tuning.rehearsal import Rehearsal

SHARDS, SHARD_ROWS = 8, 500
IN_TWO_STEPS = {"slices": 2}
OPENINGS = 5
"""How many forgets show what an architecture's task takes besides its stages."""
ON_A_GPU: dict[str, tuple[str, dict[str, Any]]] = {
    "gated-conv": ("text", {"arch": "gated-conv"}),
    "mlp": ("image", {"arch": "mlp"}),
    "wide-mlp": ("image", {"arch": "mlp", "hidden": [1024, 1024]}),
    "linear": ("image", {"arch": "linear"}),
    "cnn": ("image", {"arch": "cnn"}),
    "resnet": ("image", {"arch": "resnet"}),
}
"""The kind that each is tried on, and its recipe. The last of a back end stands for the rest."""


def measure_launches(rehearsal: Rehearsal, device: Device) -> dict[str, Launches]:
    """One shard against several, in two steps of which the second is twice the work."""

    def steps(name: str, shards: int) -> tuple[str, float, float]:
        kind, recipe = ON_A_GPU[name]
        recipe = recipe | {"shards": shards, **IN_TWO_STEPS}
        rehearsal.train(f"{kind}s-{shards}", device, True, f"{name}-{shards}", **recipe)
        first, *_, second = rehearsal.last_stages(2 * shards)
        return first.backend, max(first.seconds - second.seconds / 2, 0), second.seconds

    for kind in dict.fromkeys(kind for kind, _ in ON_A_GPU.values()):
        for shards in (1, SHARDS):
            rehearsal.add(f"{kind}s-{shards}", kind, shards * SHARD_ROWS)
    launches = {}
    for name, (_, recipe) in ON_A_GPU.items():
        steps(name, 1)  # compiles
        (backend, setup, alone), (_, setups, together) = steps(name, 1), steps(name, SHARDS)
        own, _, alike = names_for(recipe["arch"], backend)
        launches[own] = launches[alike] = Launches(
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
    for name, (kind, recipe) in ON_A_GPU.items():
        rehearsal.add(name, kind, SHARD_ROWS)
        rehearsal.train(name, device, shards=1, slices=2, epochs=1, min_steps=1, **recipe)
        forgets = [rehearsal.forget(name, 1) for _ in range(OPENINGS)]
        opening = median(
            (one.published or 0) - machine.moments(one.work).published for one in forgets
        )
        own, _, alike = names_for(recipe["arch"], forgets[0].work.successors[0].backend)
        found = launches[own].model_copy(update={"opening": max(opening, 0)})
        launches[own] = launches[alike] = found
    return launches
