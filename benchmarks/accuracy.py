"""The accuracy of the default recipes, through the service, on test files they never saw.

Usage: python -m benchmarks.accuracy DATA_FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from apple.api.predictions import Scores
from apple_clients import Client
from benchmarks import public_data as public
from benchmarks.peers import boosting, tf_idf

DEFAULT, MLP = {}, {"arch": "mlp"}
CASES = {
    public.adult: [DEFAULT, MLP],
    public.diabetes: [DEFAULT, MLP],
    public.heart: [DEFAULT, MLP],
    public.adult_300: [DEFAULT, MLP],
    public.wine: [DEFAULT, MLP],
    public.wine_300: [DEFAULT, MLP],
    public.sms: [DEFAULT],
    public.mnist: [DEFAULT],
    public.fashion: [DEFAULT],
}


def score(client: Client, model: str, dataset: str, split: public.Split, **recipe: Any) -> Scores:
    client.train(model, dataset, **recipe)
    return client.evaluate(model, *split.test, **split.scoring)


def report(data: str, model: str, scores: Scores) -> None:
    figures = ((scores.accuracy, ".2%"), (scores.log_loss, ".4f"), (scores.rmse, ".4f"))
    shown = " | ".join("" if figure is None else format(figure, form) for figure, form in figures)
    print(f"| {data} | {model} | {shown} |", flush=True)


def compare(data: Path, cases: dict[Callable[..., public.Split], list[dict[str, Any]]]) -> None:
    print("| Data | Model | Accuracy | Log loss | RMSE |")
    print("| --- | --- | --- | --- | --- |")
    with TemporaryDirectory() as scratch, Client(home=Path(scratch) / "home") as client:
        for dataset, recipes in cases.items():
            name, split = dataset.__name__, dataset(data, Path(scratch))
            client.add(name, *split.train, **split.adding)
            for number, settings in enumerate(recipes):
                scores = score(client, model := f"{name}-{number}", name, split, **settings)
                recipe = client.version(model).recipe
                report(name, f"`{recipe.arch}`, shards {recipe.shards}", scores)
            schema = client.schema(name).schema_
            if schema.kind == "text":
                report(name, "TF-IDF and a linear SVM", tf_idf(split))
            for way, ranks in (("as such", False), ("as ranks", True)):
                if schema.kind == "table":
                    report(name, f"Boosting, categories {way}", boosting(schema, split, ranks))


if __name__ == "__main__":
    compare(Path(sys.argv[1]), CASES)
