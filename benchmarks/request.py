"""One forget from `mlp` on MNIST, from the POST until the successor has answered, and its parts.

Usage: python -m benchmarks.request DATA_FOLDER [--device cpu] [--forgets N]

A server in a process of its own is asked over HTTP. The peer is `train --rebuild` of the same
model on the same server, with its rows resident too, and then a prediction.
"""

import argparse
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from apple_clients import Client
from benchmarks import public_data as public
from benchmarks.kernel_figures import Figure, card
from benchmarks.service import serving

RECIPE = {"arch": "mlp", "shards": 20, "slices": 5}
FORGETS, WARM_UP, REBUILDS = 30, 2, 3
TARGET_SECONDS = 0.1
ANSWERED = "The successor has answered"

Image = dict[str, list[list[int]]]


@dataclass(frozen=True)
class Forget:
    stages: int
    moments: dict[str, float]
    """Seconds after the POST was sent."""
    training: float
    """Seconds in the trainer, for all its stages."""


def forget(client: Client, record: str, image: Image) -> Forget:
    sent, moments = time.time(), {}

    def reached(moment: str) -> None:
        moments[moment] = time.time() - sent

    erasure = client.forget("mnist", records=[record], wait=False)
    reached("The POST has returned")
    answer = client.predict("mlp", image, wait=60)
    reached(ANSWERED)
    erasure = client.wait_for_erasure(erasure)
    reached("The erasure is done")
    client.receipt(erasure.id)
    reached("The receipt has arrived")

    successor = client.version(f"mlp:{erasure.revoked[0].successor}")
    if answer.degraded or answer.version != successor.version:
        raise RuntimeError("The answer was not the successor's.")
    moments["The new version's row is made"] = successor.created_at.timestamp() - sent
    newest = sorted(successor.stages, key=lambda stage: -stage.id)[: erasure.stages_trained]
    return Forget(len(newest), moments, sum(stage.seconds for stage in newest))


def train_anew(client: Client, device: str, image: Image) -> float:
    started = time.perf_counter()
    client.train("mlp", device=device, rebuild=True)
    client.predict("mlp", image)
    return time.perf_counter() - started


def measure(data: Path, device: str, count: int) -> tuple[list[Forget], float]:
    with (
        TemporaryDirectory() as home,
        serving(Path(home), workers="2") as service,
        Client(service.url, service.token) as client,
    ):
        split = public.mnist(data, Path(home))
        image = {"image": public.arrays(split.test)[0][0].tolist()}
        client.add("mnist", *split.train)
        client.train("mlp", "mnist", device, **RECIPE)
        client.predict("mlp", image)
        # A record's place is a hash of its content, so the first are as scattered as any.
        keys = [record.key for record in islice(client.records("mnist"), 10 * count)]
        chosen = random.Random(0).sample(keys, WARM_UP + count)
        forgets = [forget(client, key, image) for key in chosen][WARM_UP:]
        return forgets, median(train_anew(client, device, image) for _ in range(REBUILDS))


def report(forgets: list[Forget], anew: float) -> None:
    def row(name: str, seconds: list[float]) -> None:
        cells = (f"{1000 * summary(seconds):.0f} ms" for summary in (median, mean, max))
        print(f"| {name} | {' | '.join(cells)} |")

    print(f"| {len(forgets)} forgets, since the POST | Median | Mean | Worst |")
    print("| --- " * 4 + "|")
    moments = {name: [one.moments[name] for one in forgets] for name in forgets[0].moments}
    for name in sorted(moments, key=lambda name: median(moments[name])):
        row(name, moments[name])
    print("\n| Stages trained | Forgets | In the trainer | Until the successor has answered |")
    print("| --- " * 4 + "|")
    for stages in sorted({one.stages for one in forgets}):
        own = [one for one in forgets if one.stages == stages]
        times = median(one.training for one in own), median(one.moments[ANSWERED] for one in own)
        print(f"| {stages} | {len(own)} | {1000 * times[0]:.0f} ms | {1000 * times[1]:.0f} ms |")
    print(f"\nTraining anew, until it has answered: {1000 * anew:.0f} ms\n")


def figures(data: Path) -> Iterator[Figure]:
    forgets, anew = measure(data, "cuda", FORGETS)
    report(forgets, anew)
    yield Figure(
        kernel="A whole forget",
        case=f"One MNIST record, 20 x 5 stages, median of {FORGETS}",
        seconds=median(one.moments[ANSWERED] for one in forgets),
        peer="training anew",
        peer_seconds=anew,
        least_seconds=None,
        hardware=card(),
        target_seconds=TARGET_SECONDS,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--forgets", type=int, default=FORGETS)
    given = parser.parse_args()
    report(*measure(given.data, given.device, given.forgets))
