"""Forgetting 100 MNIST images from `ridge` on a running server, against training it anew.

Usage: python -m benchmarks.ridge DATA_FOLDER [COPIES]

A second registry holds COPIES (10) times the rows: the images, each time moved by another offset.
"""

import random
import sys
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from apple_clients import Client
from benchmarks.forget import Cost, measure, summary
from benchmarks.public_data import arrays, mnist
from benchmarks.service import Service, serving

IMAGES, ROUNDS, FORGETS_A_ROUND = 100, 3, 3
OFFSETS = sorted(product(range(-2, 3), repeat=2), key=lambda offset: np.abs(offset).sum())


class Registry:
    def __init__(self, service: Service, client: Client, data: Path, copies: int) -> None:
        self.service, self.client, self.rows = service, client, 0
        images, labels = arrays(mnist(data, data).train)
        for copy, offset in enumerate(OFFSETS[:copies]):
            path = service.home / "copy.npz"
            np.savez(path, images=np.roll(images, offset, (1, 2)), labels=labels)
            self.rows += client.add("mnist", path, source=f"copy-{copy}").records
        self.keys = [record.key for record in client.records("mnist")]
        random.Random(0).shuffle(self.keys)

    def train(self) -> Cost:
        return measure(self.service, partial(self.client.train, "model", None, "cpu", rebuild=True))

    def forget(self) -> Cost:
        chosen = [self.keys.pop() for _ in range(IMAGES)]
        return measure(self.service, partial(self.client.forget, "mnist", records=chosen))


def main(data: Path, copies: int = 10) -> None:
    with ExitStack() as stack:

        def registry(copies: int) -> Registry:
            home = Path(stack.enter_context(TemporaryDirectory()))
            service = stack.enter_context(serving(home, workers="2"))
            client = stack.enter_context(Client(service.url, service.token))
            return Registry(service, client, data, copies)

        small, large = registry(1), registry(copies)
        rows = {f"Training on {large.rows:,}": large.train()}
        # In turns, so that a machine whose speed drifts favours neither side.
        anew, smaller, larger = [], [], []
        for _ in range(ROUNDS):
            anew.append(small.train())
            for _ in range(FORGETS_A_ROUND):
                smaller.append(small.forget())
                larger.append(large.forget())
        assert small.client.verify("model").verified
        scores = small.client.evaluate("model", *mnist(data, data).test)

    peer, one, other = (summary(costs, median) for costs in (anew, smaller, larger))
    rows |= {
        f"Training anew on {small.rows:,} (median of {ROUNDS})": peer,
        f"Forget {IMAGES} of {small.rows:,} (median of {len(smaller)})": one,
        f"Forget {IMAGES} of {large.rows:,} (median of {len(larger)})": other,
    }
    print("| Work | Seconds | CPU-seconds |\n| --- | --- | --- |")
    for name, cost in rows.items():
        print(f"| {name} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} |")
    print(f"\nA forget is {peer.seconds / one.seconds:.1f}x faster than training anew,", end=" ")
    print(f"and {other.seconds / one.seconds:.2f}x slower on {copies} times the rows.")
    print(f"After the forgets the test accuracy is {scores.accuracy:.2%}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
