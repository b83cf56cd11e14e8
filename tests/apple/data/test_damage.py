"""A broken file gets a message, never a crash."""

import gzip
import io
import random
import zipfile

import pytest

from apple.errors import AppleError, DataError
from tests.apple.data.test_formats import CLEAN, HINTS, SAVED
from tests.apple.data.test_images import IMAGES, LABELS, pictures
from tests.apple.data.uploads import file, first_add, idx, npz, picture, propose, read, zipped


@pytest.mark.parametrize(
    ("upload", "message"),
    [
        ("", "t.csv: the file has no rows"),
        (CLEAN.splitlines()[0], "t.csv: the file has no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "t.csv: the file is damaged or cut short"),
        (SAVED["parquet"][:-9], "t.csv: the file is damaged or cut short"),
        (SAVED["xlsx"][:-99], "t.csv: the file is damaged or cut short"),
        (bytes(range(256)), "not a table in a known format"),
        (idx(IMAGES), "this holds images, but the dataset is a table"),
        (CLEAN + "\n10,Bern\n", "line 6: the row has 2 fields, but there are 6 columns"),
        (CLEAN + "10,Bern,1,5,,true,1\n", "line 5: the row has 7 fields"),
        (CLEAN.replace("St", '"St'), "line 3: a quote is not closed"),
        (CLEAN.replace("pay", "City"), 'more than one column is named "city"'),
        (CLEAN.replace("pay", ""), 'no column "pay"'),
        (CLEAN.replace("\n", ",\n") + "10,,,,,1,x", 'line 5: field 7 holds "x"'),
        (CLEAN + "Total,,1234.6,,,1\n", "line 5: .*a row of totals"),
        (SAVED["json lines"] + "\n{", "line 4: this is not valid JSON"),
        (SAVED["json lines"] + "\n7", "line 4: this is not a JSON object"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_a_broken_table_is_refused_with_its_place_and_cause(upload, message):
    with pytest.raises(DataError, match=message):
        read(upload, propose(CLEAN, **HINTS))


def test_a_workbook_that_makes_its_library_panic_is_refused():
    book = zipfile.ZipFile(io.BytesIO(SAVED["xlsx"]))
    parts = {name: book.read(name).replace(b">45322<", b">-1e17<") for name in book.namelist()}
    with pytest.raises(DataError, match="damaged"):
        propose(zipped(parts), **HINTS)


def damaged(content, chance):
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        length = chance.choice([0, 1, 1, 1, 1, 8, len(content)])
        content[start : start + length] = chance.choice([chance.randbytes(1), b'"', b"\n", b"\0"])
    return bytes(content)


TABLES = ["german", "gzip", "utf-16", "day first", "json lines", "narrow parquet", "xlsx"]
IMAGE_SETS = {
    "idx": ("a", idx(IMAGES), [file(idx(LABELS))]),
    "npz": ("a", npz(x=IMAGES, y=LABELS), []),
    "zip": ("a", zipped(pictures()), []),
} | {
    format: ("d/1/a.png", picture(IMAGES[0], format=format), [file(picture(IMAGES[1]), "d/2/b")])
    for format in ("PNG", "JPEG", "GIF", "BMP")
}


@pytest.mark.parametrize("way", [*TABLES, *IMAGE_SETS])
def test_random_damage_raises_only_errors_meant_for_users(way):
    name, content, others = IMAGE_SETS.get(way) or ("a", SAVED[way], [])
    chance = random.Random(way)
    refusals = 0
    for _ in range(100):
        upload = [file(damaged(content, chance), name), *others]
        try:
            first_add(upload, **HINTS if way in TABLES else {})
        except AppleError:
            refusals += 1
    assert refusals
