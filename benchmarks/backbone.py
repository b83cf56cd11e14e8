"""MNIST on a frozen backbone: training, training anew, a forget, and the twin that checks it.

Usage: python -m benchmarks.backbone BACKBONE DATA_FOLDER IMAGES [--resolution N] [--arch A]
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from apple_clients import Client
from apple_server.serving import embedded
from apple_server.workers.crew import Crew
from benchmarks.public_data import arrays

FORGOTTEN = 100


def write_sources(data: Path, count: int, scratch: Path) -> None:
    """The first `count` training images, of which the last are to go, and some test images."""
    gone = min(FORGOTTEN, count // 10)
    for source, part, rows in (
        ("kept", "train", slice(count - gone)),
        ("gone", "train", slice(count - gone, count)),
        ("test", "t10k", slice(count // 2)),
    ):
        images, labels = arrays(sorted(data.glob(f"mnist/{part}-*")))
        np.savez(scratch / f"{source}.npz", images=images[rows], labels=labels[rows])


@contextmanager
def registry(crew: Crew, scratch: Path, name: str, sources: list[str]) -> Iterator[Client]:
    with embedded(scratch / name, crew) as server, Client(server.url, server.token) as client:
        for source in sources:
            client.add(
                "mnist", scratch / f"{source}.npz", source=source, evaluation=source == "test"
            )
        yield client


def timed(client: Client, name: str, model: str, work: Callable[[], Any]) -> None:
    started = time.perf_counter()
    stages = work().stages_trained
    seconds, version = time.perf_counter() - started, client.version(model)
    accuracy = f"{version.scores.accuracy:.2%}" if version.scores else ""
    print(f"| {name} | {version.records:,} | {stages} | {seconds:.2f} | {accuracy} |", flush=True)


def main(backbone: str, data: Path, images: int, device: str, **recipe: Any) -> None:
    if (folder := Path(backbone).resolve()).is_dir():
        os.environ["APPLE_BACKBONES"], backbone = str(folder.parent), folder.name
    recipe["backbone"] = backbone
    with TemporaryDirectory() as name, closing(Crew(2)) as crew:
        write_sources(data, images, scratch := Path(name))
        print("| Work | Images | Stages trained | Seconds | Test accuracy |")
        print("| --- | --- | --- | --- | --- |")
        with registry(crew, scratch, "home", ["kept", "gone", "test"]) as client:

            def train(rebuild: bool) -> Callable[[], Any]:
                return lambda: client.train("model", "mnist", device, rebuild, **recipe)

            timed(client, "First training, with the workers' start", "model", train(False))
            timed(client, "Training anew, on cached features if any", "model", train(True))
            timed(client, "Forget", "model", lambda: client.forget("mnist", sources=["gone"]))
            weights, version = client.weights("model"), client.version("model")
        with registry(crew, scratch, "twin", ["kept"]) as twin:
            stored = version.recipe.model_dump(mode="json")
            work = "The twin, from the images, on warm workers"
            timed(twin, work, "model", lambda: twin.train("model", "mnist", device, **stored))
            equal = twin.weights("model") == weights
    print(f"\n{version.recipe.arch} on {version.recipe.backbone}, on {version.device}.")
    print(f"The successor's file {'equals' if equal else 'DIFFERS FROM'} the twin's.")
    raise SystemExit(not equal)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbone", help="a folder, or a name on the hub")
    parser.add_argument("data", type=Path)
    parser.add_argument("images", type=int)
    parser.add_argument("--resolution", type=int, default=0)
    parser.add_argument("--arch", default="ridge")
    parser.add_argument("--device", default="auto")
    main(**vars(parser.parse_args()))
