"""What reshaping does to accuracy and to the forget of a source, on Adult.

Usage: python -m benchmarks.segments DATA_FOLDER
"""

import gzip
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from apple_clients import Client
from benchmarks.public_data import adult

SOURCES = {"held-out": range(10), "large": range(10, 30), "small": [30], "rest": range(31, 100)}
"""Which rows of each hundred of the training file."""
AT_RISK = ("large", "small")
SEEDS = 3


def main(data: Path) -> None:
    print("| Seed | Recipe | Accuracy | Log loss | Trained | Forget `large` | Forget `small` |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch, Client(home=Path(scratch) / "home") as client:
        split = adult(data, Path(scratch))
        rows = gzip.decompress(split.train[0].read_bytes()).decode().strip().splitlines()
        for name, own in SOURCES.items():
            file = Path(scratch) / name
            file.write_text("\n".join(row for at, row in enumerate(rows) if at % 100 in own))
            client.add("adult", file, evaluation=name == "held-out", **split.adding)

        for seed in range(SEEDS):
            model, first = f"seed-{seed}", f"seed-{seed}:1"
            for name, at_risk in (("as it was", None), ("shapes", ()), ("and places", AT_RISK)):
                recipe = {"arch": "mlp", "shards": 8, "seed": seed}
                if at_risk is not None:
                    recipe = client.reshape(first, at_risk).settings()
                built = client.train(model, "adult", **recipe)
                scores = client.evaluate(model, *split.test, **split.scoring)
                costs = {one.source: one.forget for one in client.impact(model, 0).sources}
                forgets = " | ".join(f"{costs[source].stages:g}" for source in AT_RISK)
                print(
                    f"| {seed} | {name} | {scores.accuracy:.2%} | {scores.log_loss:.4f} "
                    f"| {built.stages_trained} of {built.stages_total} | {forgets} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
