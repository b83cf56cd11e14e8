"""Turning shards into an ONNX file, and sealing it."""

from collections.abc import Iterator, Sequence

from apple.api.exports import Form
from apple.data.schema import Schema
from apple.models.ensemble import Ensemble
from apple.recipe import Recipe
from apple_server.storage.blobs import Blobs, Sealed
from apple_server.tasks.training import read_checkpoint


def export_shards(
    blobs: Blobs, writer: str, recipe: Recipe, schema: Schema, shards: Sequence[Sealed], form: Form
) -> Iterator[tuple[Sealed, int]]:
    """The blob, and the size of the file in it."""
    from apple.models.exporting import to_onnx  # here, so that only a worker loads onnx

    ensemble = Ensemble(recipe, schema, [read_checkpoint(blobs, shard) for shard in shards])
    content = to_onnx(ensemble, int8=form == "onnx-int8")
    yield blobs.seal(content, writer), len(content)
