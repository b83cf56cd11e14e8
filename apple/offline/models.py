"""What `apple.load` and `apple.encoder` give."""

from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from apple.api.predictions import Prediction
from apple.api.samples import Sample, Sampling
from apple.data.schema import Schema
from apple.errors import DataError
from apple.models.architecture import exportable
from apple.models.ensemble import Ensemble
from apple.models.sampling import sample
from apple.offline.inputs import Given, checked, read
from apple.recipe import Recipe


class Encoder:
    def __init__(self, recipe: Recipe, schema: Schema) -> None:
        self.recipe, self.schema = recipe, schema

    def encode(self, rows_or_path: Given, **options: Any) -> dict[str, NDArray[Any]]:
        """The inputs of the exported graph by name, for a row or a file, or several."""
        if not (tables := list(read(rows_or_path, self.schema, options))):
            raise DataError("There is no row to encode.")
        model = exportable(self.recipe, self.schema)
        return model.onnx_inputs(model.encode(pa.concat_tables(tables)))


class Predictor(Encoder):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__(ensemble.recipe, ensemble.schema)
        self._ensemble = ensemble

    def predict(self, rows_or_path: Given, **options: Any) -> list[Prediction]:
        """Takes a row or a file, or several. `options` are the fields of `ReadOptions`."""
        tables = read(rows_or_path, self.schema, options)
        return [one for rows in tables for one in self._ensemble.predictions(rows)]

    def sample(self, prompt: str = "", **options: Any) -> Sample:
        """From a model of documents. `options` are the fields of `Sampling`."""
        return sample(self._ensemble, checked(Sampling, {"prompt": prompt, **options}))
