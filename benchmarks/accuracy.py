"""The accuracy of the default recipes, through the service, on test files they never saw.

Usage: python -m benchmarks.accuracy DATA_FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from apple.api.predictions import Evaluation
from apple_clients import Client
from benchmarks.public_data import Split, adult, diabetes, mnist

CASES = [
    (adult, {}),
    (diabetes, {}),
    (diabetes, {"shards": 20}),
    (mnist, {"shards": 1}),
    (mnist, {"shards": 20}),
]


def score(client: Client, name: str, split: Split, **recipe: int) -> Evaluation:
    client.add(name, *split.train, **split.adding)
    client.train(name, name, **recipe)
    return client.evaluate(name, *split.test, **split.scoring)


def main(data: Path) -> None:
    print("| Data | Shards | Back end | Accuracy | AUROC | Log loss |")
    print("| --- | --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch, Client(home=Path(scratch) / "home") as client:
        for dataset, recipe in CASES:
            name = dataset.__name__
            scores = score(client, name, dataset(data, Path(scratch)), **recipe)
            version = client.version(name)
            print(
                f"| {name} | {version.recipe.shards} | {version.stages[0].backend} "
                f"| {scores.accuracy:.2%} | {scores.auroc:.3f} | {scores.log_loss:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
