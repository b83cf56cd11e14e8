"""Training, amending and asking a ridge model."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from apple.backbones import features as backbone
from apple.data import rows as fields
from apple.data.schema import Schema
from apple.models import features
from apple.models.architecture import Backend, Learned, Lesson
from apple.models.checkpoint import RECORDS, Checkpoint
from apple.models.ridge.calibration import Calibration, calibrate
from apple.models.ridge.convolutions import Convolutions
from apple.models.ridge.digits import Digits, spelled
from apple.models.ridge.inputs import Examples, batches, features_of
from apple.models.ridge.sample import Sample
from apple.models.ridge.solving import solve
from apple.models.ridge.sums import Sums
from apple.models.scaling import Scaling
from apple.recipe import Device, Recipe
from apple_kernels import host

if TYPE_CHECKING:
    from apple.export.graph import Graph

PROCEDURE = 1
"""Goes up with any change to the sums, the solving or the calibration that changes trained bits."""
NUMBER_BITS, TARGET_BITS = 24, 53


class Ridge:
    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.schema = recipe, schema
        self.classes = len(schema.classes) if schema.task == "classify" else 0
        self.features = features_of(recipe, schema)

    def encode(self, rows: pa.Table, device: Device = "cpu") -> Examples:
        return Examples(self.features, self.schema, rows, device)

    def backend(self, device: Device) -> Backend:
        """The sums are the same on every device, and are solved on the CPU."""
        parts = [
            host.processor(),
            torch.backends.cpu.get_cpu_capability(),
            f"torch {torch.__version__}; numpy {np.__version__}; procedure {PROCEDURE}",
            *host.settings(),
        ]
        if self.recipe.backbone:
            parts.append(f"on {backbone.fingerprint(self.recipe, self.schema, device)}")
        elif self.schema.kind == "text":  # its Unicode tables say what lower case is
            parts.append(f"pyarrow {pa.__version__}")
        return Backend("sums", "; ".join(parts))

    def train(self, lessons: Sequence[Lesson[Examples]], device: Device) -> list[Learned]:
        return [
            self._learned(self._sums(one.examples.rows[: one.stage.seen], device, one.cores))
            for one in lessons
        ]

    def amend(
        self, sums: Checkpoint, added: pa.Table, removed: pa.Table, device: Device, cores: int
    ) -> Learned | None:
        changes = ([self._sums(rows, device, cores)] if rows else [] for rows in (added, removed))
        amended = Sums.from_checkpoint(sums).amended(*changes)
        return self._learned(amended) if amended.sample.is_whole else None

    def predict(self, checkpoint: Checkpoint, examples: Examples) -> NDArray[np.float64]:
        tensors = checkpoint.tensors
        numbers_NK = Scaling.stored(checkpoint, "numbers").apply(examples.numbers_NK)
        inputs_NW = np.concatenate([examples.features_ND, numbers_NK], 1, dtype=np.float64)
        scores_NC: NDArray[np.float64] = inputs_NW @ tensors["weight"] + tensors["bias"]
        if not self.classes:
            return scores_NC
        return Calibration(*tensors["calibration"]).probabilities(scores_NC)

    def onnx(self, graph: "Graph", shards: Sequence[Checkpoint], int8: bool) -> list[str]:
        from apple.models.ridge.export import answers  # here, so that training loads no onnx

        return answers(graph, self.features, shards, int8)

    def onnx_inputs(self, examples: Examples) -> dict[str, NDArray[Any]]:
        if isinstance(self.features, Convolutions):
            return {"pixels": fields.pixels(examples.rows, self.schema)}
        numbers = {"numbers": examples.numbers_NK} if examples.numbers_NK.shape[1] else {}
        return {"features": examples.features_ND, **numbers}

    def _sums(self, rows: pa.Table, device: Device, cores: int) -> Sums:
        """No order of adding changes a bit, so each thread takes a share of the batches."""
        parts = batches(rows)
        threads = 1 if self.recipe.backbone else min(cores, len(parts))

        def share(thread: int) -> Sums:
            own = (self._columns(batch, device) for batch in parts[thread::threads])
            return Sums.over(own, 1 + self.features.width, device)

        with ThreadPoolExecutor(threads) as pool:
            return reduce(Sums.plus, pool.map(share, range(threads)))

    def _columns(self, rows: pa.Table, device: Device) -> tuple[Sample, Digits]:
        numbers_NK = features.numbers(rows, self.schema)
        targets_N = features.targets(rows, self.schema)
        digests = b"".join(rows[fields.DIGEST].to_pylist())
        whole = Sample(
            levels_C=np.zeros(self.classes or 1, np.int64),
            keys_M=np.frombuffer(digests, "<u8")[::2],
            copies_M=np.ones(len(rows), np.int64),
            features_MD=np.pad(self.features(rows, device), ((0, 0), (1, 0)), constant_values=1),
            numbers_MK=numbers_NK,
            targets_M=targets_N,
        )
        outputs_NC = targets_N[:, None]
        if self.classes:  # a class is a quantity that is present or absent, and has no digit
            outputs_NC = np.where(outputs_NC == np.arange(self.classes), 0.0, np.nan)
        parts = (numbers_NK, outputs_NC)
        precision_K = np.repeat([NUMBER_BITS, TARGET_BITS], [part.shape[1] for part in parts])
        return whole, spelled(np.concatenate(parts, 1), precision_K)

    def _learned(self, sums: Sums) -> Learned:
        started = time.perf_counter()
        penalties = [penalty * self.features.unit**2 for penalty in self.recipe.penalties]
        sample = sums.sample.thinned()
        with host.one_thread():
            solution = solve(sums, sample, self.classes, penalties)
        tensors = {
            RECORDS: np.array([sums.records], np.int64),
            "bias": solution.weights_WC[0],
            "weight": solution.weights_WC[1:],
            **solution.numbers.tensors("numbers"),
        }
        loss = solution.error
        if self.classes:
            found, loss = calibrate(solution.unseen_MC, sample.targets_M, sample.shares_M)
            tensors["calibration"] = np.array([found.softness, found.power])
        costs = {"solving_seconds": time.perf_counter() - started, "sums": len(sums.features_P)}
        return Learned(Checkpoint(tensors), loss, sums.to_checkpoint(), costs)
