"""Past a limit a file is refused by the limit's name, and at the limit it is read."""

import gzip
import io
import json
import struct
import zlib

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apple.data import unpacking
from apple.data.nesting import depth_of
from apple.errors import AppleError, LimitError
from apple.limits import limits, variable
from tests.apple.data.uploads import file, first_add, idx, npz, parquet, picture, xlsx, zipped

CSV = b"a,b,y\n" + b"1,2,no\n3,4,yes\n" * 500
ROWS = [["a", "b", "y"], [1, 2, "no"], [3, 4, "yes"]]
TABLE = pa.table({"a": [1, 3] * 50, "b": ["x" * 1000] * 100, "y": ["no", "yes"] * 50})
LINES = '{"a": 1, "y": "no"}\n{"b": 1, "y": "yes"}'
NESTED = '{"a": 1, "y": "no"}\n{"a": 1, "y": "yes", "z": ' + "[" * 9 + "]" * 9 + "}"
IMAGES = np.zeros((2, 40, 50), np.uint8)
PICTURES = {f"set/{name}/0.png": picture(IMAGES[0]) for name in "ab"}
WIDE = {"t.csv": CSV, "t.xlsx": xlsx(one=ROWS), "t.parquet": parquet(TABLE), "t.jsonl": LINES}
IMAGE_SETS = PICTURES, {"s.npz": npz(x=IMAGES, y=[0, 1])}, {"x": idx(IMAGES), "y": idx([0, 1])}
PACKED = gzip.compress(CSV)


@pytest.mark.parametrize(
    ("files", "limit", "enough", "too_little"),
    [
        ({"t.gz": PACKED}, "unpacked_bytes", len(CSV), len(CSV) - 1),
        ({"a.gz": PACKED, "b.gz": PACKED}, "unpacked_bytes", 2 * len(CSV), 2 * len(CSV) - 1),
        ({"t.zip": zipped({"a": CSV, "b": CSV})}, "unpacked_bytes", 2 * len(CSV), len(CSV)),
        ({"t.zip": zipped({"a.gz": PACKED})}, "unpacked_bytes", 2 * len(CSV), len(CSV)),
        ({"t.zip.gz": gzip.compress(zipped({"a": CSV}))}, "unpacked_bytes", 2 * len(CSV), 50),
        ({"t.xlsx": xlsx(one=ROWS)}, "unpacked_bytes", 50_000, 10_000),
        ({"t.parquet": parquet(TABLE)}, "unpacked_bytes", 110_000, 100_000),
        (IMAGE_SETS[1], "unpacked_bytes", 5000, 4000),
        (PICTURES, "unpacked_bytes", 4000, 3999),
        ({"t.zip": zipped({"a": CSV, "b": CSV})}, "upload_files", 2, 1),
        ({"t.xlsx": xlsx(one=ROWS)}, "loaded_bytes", 50_000, 10_000),
        ({"t.parquet": parquet(TABLE)}, "loaded_bytes", 110_000, 100_000),
        ({"t.json": f"[{LINES.replace(chr(10), ',')}]"}, "loaded_bytes", 42, 41),
        (IMAGE_SETS[1], "loaded_bytes", 5000, 4000),
        ({"t.csv": CSV}, "record_characters", 8, 7),
        ({"t.jsonl": LINES}, "record_characters", 20, 19),
        ({"t.jsonl": NESTED}, "json_depth", 10, 9),
        *(({name: content}, "columns", 3, 2) for name, content in WIDE.items()),
        *((files, "image_values", 2000, 1999) for files in IMAGE_SETS),
    ],
)
def test_a_limit_holds_for_each_format(files, limit, enough, too_little):
    def add(most):
        upload = [file(content, name, **{limit: most}) for name, content in files.items()]
        return first_add(upload, target="y", ignore=("z",) * (limit == "json_depth"))

    assert len(add(enough)) >= 2
    with pytest.raises(LimitError, match=f"the limit is .* or raise {variable(limit)}"):
        add(too_little)


def test_a_small_file_that_unpacks_without_end_is_given_up_early(monkeypatch):
    monkeypatch.setattr(unpacking, "ANY_RATIO_BYTES", 1 << 20)
    # Damaged at its end, where a reader that did not give up would arrive.
    endless = gzip.compress(b"1,2,no\n" * (1 << 19)) * 4 + b"\x1f\x8b damage"
    with pytest.raises(LimitError, match="APPLE_MAX_UNPACKED_RATIO"):
        first_add(endless, target="y")


def test_one_stray_cell_does_not_make_a_workbook_take_all_memory():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in ROWS:
        book.active.append(row)
    book.active["XFD1048576"] = "stray"
    book.save(saved)
    with pytest.raises(LimitError, match=r"stray cell .*1,048,576 rows and 16,384 columns"):
        first_add(saved.getvalue(), target="y")


@pytest.mark.parametrize("side", [9_000, 100_000])
def test_a_picture_is_refused_by_its_header(side):
    small = picture(IMAGES[0])
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    with pytest.raises(LimitError, match="APPLE_MAX_IMAGE_VALUES"):
        first_add([file(huge, name) for name in PICTURES])


def depth(value):
    inside = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inside), default=0) if isinstance(value, dict | list) else 0


AWKWARD = st.text('[]{}"\\a')


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.recursive(AWKWARD, lambda less: st.lists(less) | st.dictionaries(AWKWARD, less)))
def test_brackets_in_strings_are_no_nesting(value):
    assert depth_of(json.dumps(value).encode()) == depth(value)


def test_a_limit_is_set_by_its_variable(set_limits):
    set_limits(upload_bytes="2 GiB", columns=7)
    assert (limits().upload_bytes, limits().columns) == (2 << 30, 7)
    set_limits(columns="many")
    with pytest.raises(AppleError, match=r"APPLE_MAX_COLUMNS: .*integer"):
        limits()
