"""Files that live in memory, and short ways to read them."""

import io
import struct
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from apple.data.options import ReadOptions, SchemaHints
from apple.data.reading import File, propose_schema, read_records
from apple.data.unpacking import Allowance
from apple.limits import Limits


def file(content, name="t.csv", **limits):
    content = content.encode() if isinstance(content, str) else content
    return File(name, partial(io.BytesIO, content), Allowance(Limits(**limits)))


def _files(upload):
    if isinstance(upload, list):
        return upload
    return [upload if isinstance(upload, File) else file(upload)]


def propose(upload, options=None, notes=None, **hints):
    note = ([] if notes is None else notes).append
    return propose_schema(
        _files(upload), SchemaHints(**hints), ReadOptions(**options or {}), note=note
    )


def read(upload, schema, options=None, purpose="add", notes=None, **arguments):
    note = ([] if notes is None else notes).append
    batches = read_records(
        _files(upload),
        schema,
        ReadOptions(**options or {}),
        purpose=purpose,
        note=note,
        **arguments,
    )
    return pa.concat_tables(batches)


def first_add(upload, options=None, notes=None, **hints):
    return read(upload, propose(upload, options, notes, **hints), options, notes=notes)


def content(records):
    """All that weights depend on."""
    return records.drop_columns(["source", "file", "line"]).sort_by("id").to_pylist()


def _saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def parquet(table):
    return _saved(partial(pyarrow.parquet.write_table, table))


def xlsx(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return _saved(book.save)


def idx(array):
    array = np.asarray(array, np.uint8)
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def npz(**arrays):
    return _saved(partial(np.savez, **arrays))


def picture(pixels, mode=None, format="PNG", **settings):
    image = Image.fromarray(pixels)
    return _saved(partial(image.convert(mode or image.mode).save, format=format, **settings))


def zipped(members):
    def save(stream):
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)

    return _saved(save)
