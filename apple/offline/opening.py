"""Opening a model's file, and saying what is wrong with one that cannot be used."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError, safe_open

from apple.backbones.files import fetch
from apple.data.rows import arrow_schema
from apple.errors import AppleError
from apple.models.checkpoint import Checkpoint
from apple.models.ensemble import FILE_FORMAT, METADATA_KEY, Description, Ensemble
from apple.offline.inputs import StrPath
from apple.offline.models import Encoder, Predictor


class ModelFileError(AppleError):
    """A file is missing, damaged, no model of APPLE's, or from a newer release."""


def open_download(file: StrPath, gpu: bool = True) -> Predictor:
    return Predictor(replace(open_ensemble(file), device="cuda" if gpu else "cpu"))


def open_ensemble(file: StrPath) -> Ensemble:
    path = Path(file).expanduser()
    # A safetensors file starts with the length of its header, which is JSON.
    if _content(path, 9)[8:] != b"{":
        raise _foreign(path, "download")
    try:
        with safe_open(path, "numpy") as stored:
            description = _description(path, stored.metadata() or {}, "download")
            tensors = {name: stored.get_tensor(name) for name in stored.offset_keys()}
    except (SafetensorError, TypeError) as error:
        raise _damaged(path, str(error)) from None
    ensemble = Ensemble(description.recipe, description.schema_, _shards(tensors))
    if len(ensemble.shards) != description.shards:
        raise _damaged(path, f"it should hold {description.shards} shards")
    if not ensemble.shards:
        raise ModelFileError(
            f"{path} holds a version with no records, which cannot predict. Download another."
        )
    fetch(description.recipe)
    if not _answers(ensemble):
        raise _damaged(path, "its tensors do not fit its recipe")
    return ensemble


def open_export(file: StrPath) -> Encoder:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    path = Path(file).expanduser()
    try:
        model = onnx.load_model_from_string(_content(path))
    except DecodeError:
        raise ModelFileError(
            f"{path} is damaged, or is not ONNX. `apple export REF -o FILE` writes a new one."
        ) from None
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    description = _description(path, metadata, "export")
    fetch(description.recipe)
    return Encoder(description.recipe, description.schema_)


def _content(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(size)
    except OSError as error:
        raise ModelFileError(f"{path} cannot be read: {error.strerror}.") from None


def _description(path: Path, metadata: dict[str, str], command: str) -> Description:
    if METADATA_KEY not in metadata:
        raise _foreign(path, command)
    try:
        fields = json.loads(metadata[METADATA_KEY])
        if fields["format"] > FILE_FORMAT:
            raise ModelFileError(
                f"A newer release of APPLE wrote {path} (format {fields['format']}; this one "
                f"reads up to {FILE_FORMAT}). Upgrade APPLE."
            )
        return Description.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        # A new architecture or setting comes with no new format, so the two look alike.
        raise ModelFileError(
            f"{path} has a recipe or a schema that this release cannot read. If a newer release "
            f"wrote it, upgrade APPLE. Otherwise it is damaged: {command} it again."
        ) from None


def _shards(tensors: dict[str, Any]) -> list[Checkpoint]:
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, tensor in tensors.items():
        index, _, own_name = name.removeprefix("shards.").partition(".")
        found[index][own_name] = tensor
    return [Checkpoint(found[str(index)]) for index in range(len(found))]


def _answers(ensemble: Ensemble) -> bool:
    """Tries a blank row, which finds missing and misshapen tensors in any architecture."""
    fields = arrow_schema(ensemble.schema)
    blank = pa.table([pa.nulls(1, field.type) for field in fields], schema=fields)
    try:
        return bool(np.isfinite(ensemble.predict(blank)).all())
    except (ArithmeticError, KeyError, RuntimeError, TypeError, ValueError):
        return False


def _foreign(path: Path, command: str) -> ModelFileError:
    return ModelFileError(
        f"{path} is not a file that `apple {command}` wrote. `apple.load` opens a download, "
        "and `apple.encoder` an export."
    )


def _damaged(path: Path, cause: str) -> ModelFileError:
    return ModelFileError(f"{path} is damaged or cut short ({cause}). Download it again.")
