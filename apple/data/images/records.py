"""From images and a schema to records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from apple.data import rows
from apple.data.cells import Cell, CellError, as_text
from apple.data.classes import Labels
from apple.data.identity import RecordMaker
from apple.data.images.image_set import ImageSet, Pixels, Shape, fitted
from apple.data.options import Purpose, ReadOptions
from apple.data.schema import Schema, id_key
from apple.data.tables import numbers
from apple.errors import DataError


def image_records(
    images: ImageSet, schema: Schema, options: ReadOptions, purpose: Purpose, source: str | None
) -> Iterator[pa.Table]:
    targets = None if purpose == "predict" else _targets(images, schema, options, purpose)
    maker = RecordMaker(schema, purpose)
    start = 0
    for pixels in images.pixels(_shape(schema)):
        end = start + len(pixels)
        columns = _columns(pixels, source or id_key(images.name), images.file, start)
        if targets is not None:
            columns[rows.TARGET] = targets[start:end]
        if images.paths:
            columns[rows.FILE] = pa.array(images.paths[start:end])
            if purpose != "add":
                columns[rows.ID] = columns[rows.FILE]
        yield maker.records(columns)
        start = end


def image_objects(name: str, objects: Sequence[Mapping[str, Any]], schema: Schema) -> pa.Table:
    batch = []
    for number, row in enumerate(objects, 1):
        place = f"{name}, row {number}"
        try:
            image = np.array(row["image"])
        except (KeyError, ValueError):
            raise DataError(
                f'{place}: a row needs an "image": a list of pixel rows, all of one length.'
            ) from None
        batch.append(fitted(place, image[None], _shape(schema)))
    return RecordMaker(schema, "predict").records(_columns(np.concatenate(batch), name, name, 0))


def _shape(schema: Schema) -> Shape:
    assert schema.image_shape, "a schema of images is never without one"
    return schema.image_shape


def _columns(pixels: Pixels, source: str, file: str, start: int) -> dict[str, pa.Array]:
    size = len(pixels)
    buffers = [None, pa.py_buffer(pixels.tobytes())]
    return {
        rows.SOURCE: pa.repeat(source, size),
        rows.IMAGE: pa.Array.from_buffers(pa.binary(pixels[0].size), size, buffers),
        rows.FILE: pa.repeat(file, size),
        rows.LINE: pa.array(np.arange(start + 1, start + size + 1), pa.int64()),
    }


def _targets(images: ImageSet, schema: Schema, options: ReadOptions, purpose: Purpose) -> pa.Array:
    cells = images.labels()
    if schema.task == "classify":
        return Labels(options, schema.target or "").classes(cells, schema, purpose)
    return cells.spread(cells.parsed(_number), pa.float64())


def _number(label: Cell) -> float:
    if (value := numbers.readings(as_text(label)).get(".")) is None:
        raise CellError("but the target of a regression is a number.")
    return numbers.finite(value)
