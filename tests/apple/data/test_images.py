"""However images were packed, their records are the same."""

import gzip

import numpy as np
import pytest
from PIL import Image

from apple.data.options import ReadOptions
from apple.data.reading import read_objects
from apple.errors import DataError
from tests.apple.data.uploads import (
    content,
    file,
    first_add,
    idx,
    npz,
    picture,
    propose,
    read,
    zipped,
)

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 5, 6), np.uint8)
LABELS = np.array([3, 1, 3, 10])
PAIR = [file(idx(LABELS), "b"), file(gzip.compress(idx(IMAGES)), "a.gz")]
SCHEMA = propose(PAIR)


def pictures(top="", **settings):
    return {
        f"{top}{label}/{number}.png": picture(image, **settings)
        for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True))
    }


def folder(members):
    return [file(data, name) for name, data in members.items()]


CLUTTER = {
    "__MACOSX/d/3/._0.png": b"?",
    "d/.DS_Store": b"?",
    "d/3/Thumbs.db": b"?",
    "d/README": b"",
}
PACKED = {
    "a.gz": PAIR,
    "d.npz": file(npz(images=IMAGES, labels=LABELS), "d.npz"),
    "odd.npz": file(npz(a=IMAGES[:, None].astype(float), b=LABELS[:, None] * 1.0), "odd.npz"),
    "d": folder(pictures("d/")),
    "rgba": folder(pictures("rgba/", mode="RGBA")),
    "bmp": folder(pictures("bmp/", mode="RGB", format="BMP")),
    "flat.zip": file(zipped(pictures()), "flat.zip"),
    "mac.zip": file(zipped(pictures("d/") | CLUTTER), "mac.zip"),
}


def test_an_idx_pair_gives_its_pixels_and_labels():
    records = read(PAIR, SCHEMA)
    assert (SCHEMA.kind, SCHEMA.image_shape, SCHEMA.classes) == (
        "image",
        (5, 6, 1),
        ("1", "3", "10"),
    )
    assert records["image"].to_pylist() == [image.tobytes() for image in IMAGES]
    assert records["target"].to_pylist() == ["3", "1", "3", "10"]
    assert len(set(records["digest"].to_pylist())) == 4


@pytest.mark.parametrize("source", PACKED)
def test_images_packed_another_way_give_the_same_records(source):
    records = first_add(PACKED[source])
    assert content(records) == content(read(PAIR, SCHEMA))
    assert set(records["source"].to_pylist()) == {source}


def test_what_is_not_an_image_is_skipped_aloud():
    notes = []
    read(PACKED["mac.zip"], SCHEMA, notes=notes)
    assert "Thumbs.db" in notes[0]
    assert "README" in notes[1]


def test_colour_is_kept_with_its_channels_last():
    colour = np.stack([IMAGES, IMAGES // 2, IMAGES // 3], axis=1)
    records = first_add(npz(x=colour, y=LABELS))
    assert records["image"][0].as_py() == colour[0].transpose(1, 2, 0).tobytes()
    with pytest.raises(DataError, match="in colour"):
        read(npz(x=colour, y=LABELS), SCHEMA)


def test_a_photo_is_read_upright():
    exif = Image.Exif()
    exif[0x0112] = 3
    upside_down = file(picture(IMAGES[0, ::-1, ::-1], exif=exif), "a.png")
    assert read(upside_down, SCHEMA, purpose="predict")["image"][0].as_py() == IMAGES[0].tobytes()


def test_several_idx_pairs_find_their_partners_by_name():
    files = {
        "train-images-idx3-ubyte": idx(IMAGES[:2]),
        "t10k-labels-idx1-ubyte": idx(LABELS[2:]),
        "t10k-images-idx3-ubyte": idx(IMAGES[2:]),
        "train-labels-idx1-ubyte": idx(LABELS[:2]),
    }
    assert content(read(folder(files), SCHEMA)) == content(read(PAIR, SCHEMA))
    with pytest.raises(DataError, match="Cannot tell which"):
        read(folder(dict(zip("abcd", files.values(), strict=True))), SCHEMA)


def test_a_prediction_needs_no_labels():
    loose = {"new/a.png": picture(IMAGES[0]), "b.png": picture(IMAGES[1])}
    assert set(read(folder(loose), SCHEMA, purpose="predict")["id"].to_pylist()) == set(loose)
    assert read(PAIR[1:], SCHEMA, purpose="predict")["id"].to_pylist() == ["1", "2", "3", "4"]


def test_an_image_of_a_request_reads_as_a_file_would():
    records = read_objects([{"image": IMAGES[0].tolist()}], SCHEMA, ReadOptions())
    assert records["image"].to_pylist() == [IMAGES[0].tobytes()]


@pytest.mark.parametrize(
    "row",
    [{}, {"image": 3}, {"image": [[1], [1, 2]]}, {"image": [[256] * 6] * 5}, {"image": [["a"]]}],
)
def test_a_bad_image_of_a_request_is_refused(row):
    with pytest.raises(DataError, match="request, row 1"):
        read_objects([row], SCHEMA, ReadOptions())


@pytest.mark.parametrize(
    ("upload", "message"),
    [
        (PAIR[1:], "a.gz: these images have no labels"),
        ([file(idx(LABELS[:3])), PAIR[1]], "4 images, but t.csv holds 3 labels"),
        ([PAIR[0], file(idx(IMAGES)[:-1], "a")], "a: the file is damaged or cut short"),
        (npz(x=IMAGES / 255, y=LABELS), "whole numbers from 0 to 255"),
        (npz(x=IMAGES, y=LABELS.astype(object)), "pickled objects, which are never loaded"),
        (npz(x_train=IMAGES, x_test=IMAGES), "cannot tell the images"),
        (npz(x=IMAGES, y=LABELS + 1), 'image 1: the dataset has no class "4", "2", "11"'),
        (folder(pictures("d/") | {"d/1/z.png": b"oops"}), "d/1/z.png: this is not an image"),
        (folder(pictures("d/") | {"d/1/z.png": picture(IMAGES[0].T)}), "z.png: the image is 6 x 5"),
        (folder(pictures("d/") | {"d/z.png": picture(IMAGES[0])}), "not in the folder of a class"),
        ("x,y\n1,3", "there are no images in it"),
    ],
)
def test_a_fault_is_refused_by_name(upload, message):
    with pytest.raises(DataError, match=message):
        read(upload, SCHEMA)
