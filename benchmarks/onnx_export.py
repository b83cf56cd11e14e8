"""The float and the int8 export in ONNX Runtime: accuracy, size and speed, on one thread.

Usage: python -m benchmarks.onnx_export DATA_FOLDER
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa

import apple
from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.data.schema import Schema
from apple.models.features import targets
from apple_clients import Client
from benchmarks.public_data import Split, adult, mnist

CASES = [
    (mnist, "mlp", 1),
    (mnist, "mlp", 20),
    (mnist, "ridge", 1),
    (adult, "mlp", 4),
    (adult, "ridge", 1),
]
BATCHES = (1, 1000)
SECONDS_EACH = 1.0


def open_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def milliseconds(session: onnxruntime.InferenceSession, inputs: dict[str, Any], rows: int) -> float:
    batch = {name: values[:rows] for name, values in inputs.items()}
    times, end = [], time.perf_counter() + SECONDS_EACH
    while (started := time.perf_counter()) < end:
        session.run(None, batch)
        times.append(time.perf_counter() - started)
    return 1000 * median(times)


def truth(split: Split, schema: Schema) -> np.ndarray:
    files, options = [File.at(path) for path in split.test], ReadOptions(**split.scoring)
    tables = read_records(files, schema, options, purpose="evaluate")
    return targets(pa.concat_tables(tables), schema)


def measure(client: Client, name: str, split: Split, path: Path) -> Iterator[list[str]]:
    served = client.predict(name, split.test, **split.scoring).predictions
    served_NC = np.array([list(one.probabilities.values()) for one in served])
    for int8 in (False, True):
        export = client.export(name, path, int8)
        encoder, session = apple.encoder(path), open_session(path)
        inputs = encoder.encode(split.test, **split.scoring)
        (answers_NC,) = session.run(None, inputs)
        yield [
            "int8" if int8 else "float",
            f"{(answers_NC.argmax(1) == truth(split, encoder.schema)).mean():.2%}",
            f"{np.abs(answers_NC - served_NC).max():.1e}",
            f"{export.bytes / 1e6:.2f}",
            *(f"{milliseconds(session, inputs, rows):.3f}" for rows in BATCHES),
        ]


def show(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main(data: Path) -> None:
    headings = ["Data", "Model", "Shards", "Form", "Accuracy", "Largest gap", "MB"]
    headings += [f"ms for {rows:,}" for rows in BATCHES]
    show(headings)
    show(["---"] * len(headings))
    with TemporaryDirectory() as scratch, Client(home=Path(scratch) / "home") as client:
        for dataset, arch, shards in CASES:
            name, split = dataset.__name__, dataset(data, Path(scratch))
            client.add(name, *split.train, **split.adding)
            client.train(name, name, arch=arch, shards=shards)
            for cells in measure(client, name, split, Path(scratch) / "model.onnx"):
                show([name, arch, str(shards), *cells])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
