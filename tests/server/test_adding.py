import gzip
import io
import os
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import Engine, event

from apple_clients import ApiError
from apple_server.storage.spool import Spool
from tests.support import patients, residue
from tests.support.registry import ROW, SMALL, eventually


def test_adding_the_same_file_twice_adds_nothing(registry, rows):
    assert registry.add_visits(rows).records == 120
    blobs = sorted(residue.open_blobs(registry.home))
    again = registry.add_visits(rows[::-1])
    assert (again.records, again.known) == (0, 120)
    assert sorted(path.name for path in (registry.home / "blobs").glob("*/*")) == blobs


def test_a_row_that_was_known_is_not_stored_again(registry, rows):
    marked = rows[0].but(ward="planted-Zq7")
    registry.add_visits([marked])
    assert registry.add_visits([marked, *rows[1:]]).records == 119
    registry.forget("visits", records=[marked.visit])
    assert not residue.places_of("planted-Zq7", registry.home)


def test_a_copy_under_another_name_is_pointed_out(registry, rows):
    registry.add_visits(rows, source="first")
    assert 'records of source "first"' in registry.add_visits(rows, source="copy").notes[-1]


def test_a_known_id_with_new_content_needs_replace(registry, twin, rows):
    registry.fit(rows)
    corrected = rows[5].but(age=33.5)
    with pytest.raises(ApiError, match=r"line 2: .*--replace.\nNothing was added"):
        registry.add_visits([corrected])
    added = registry.add_visits([corrected, rows[6]], replace=True)
    assert (added.records, added.replaced, added.known) == (1, 1, 1)
    assert registry.weights("risk") == twin(rows[:5] + rows[6:])
    registry.train("risk")
    assert registry.weights("risk") == twin([*rows[:5], corrected, *rows[6:]])


def test_a_correction_that_would_only_add_is_refused(registry, rows):
    registry.add_visits(rows, source="ward")
    with pytest.raises(ApiError, match='add --source "ward"'):
        registry.add_visits([rows[0].but(age=1)], source="fixes", replace=True)
    registry.add_visits(rows, patients.schema(ids=False), "plain")
    with pytest.raises(ApiError, match="no id column"):
        registry.add_visits(rows, patients.schema(ids=False), "plain", replace=True)


def test_an_id_used_twice_in_one_upload_is_refused(registry, rows):
    with pytest.raises(ApiError, match="line 3: an earlier row"):
        registry.add_visits([rows[0], rows[0].but(age=1)])


def test_retired_records_may_come_back(registry, twin, rows):
    registry.fit(rows)
    assert registry.retire("visits", sources=["north"]).reason == "retire"
    assert registry.weights("risk") == twin([row for row in rows if row.source != "north"])
    registry.fit(rows)
    assert registry.weights("risk") == twin(rows)


def test_a_fault_late_in_an_upload_adds_nothing(registry):
    many = patients.visits(10_000)
    with pytest.raises(ApiError, match=r"line 10002.*forty(.|\n)*Nothing was added"):
        registry.add_visits([row.but(source="s") for row in [*many, many[0].but(age="forty")]])
    assert not list(registry.datasets())
    assert not [*(registry.home / "blobs").glob("*/*"), *(registry.home / "uploads").iterdir()]


def test_a_dry_run_proposes_the_schema_and_stores_nothing(registry, rows, tmp_path):
    file = patients.write(tmp_path / "all.csv", rows)
    added = registry.add("visits", file, target="outcome", ignore=["visit"], dry_run=True)
    assert (added.records, added.schema_.classes) == (120, ("home", "stay"))
    assert not list(registry.datasets())
    assert not residue.open_blobs(registry.home)


def test_a_file_as_people_save_it_gives_the_same_model(registry, rows, tmp_path):
    rows = [row.but(age=row.age and row.age + 0.5, ward=f"Süd {row.ward}") for row in rows]
    clean = patients.write(tmp_path / "clean.csv", rows)
    table = [line.split(",")[::-1] for line in clean.read_text("utf-8").splitlines()]
    lines = [";".join(cells).replace(".5", ",5") for cells in table]
    text = "\r\n".join(["Visits of spring", "", lines[0].upper(), "", *lines[:0:-1], "", ""])
    saved = {
        "windows.csv": text.encode("cp1252"),
        "unicode.txt": text.replace(";", "\t").encode("utf-16"),
        "packed.csv.gz": gzip.compress(text.encode("utf-8-sig")),
        "clean.csv": clean.read_bytes(),
    }
    weights = set()
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
        roles = {"target": "outcome", "subject_column": "patient", "ignore": ["visit"]}
        registry.add(name, tmp_path / name, **roles)
        registry.train(name, name, place_by="record", **SMALL)
        weights.add(registry.weights(name))
    assert len(weights) == 1


def test_a_schema_can_gain_a_class_and_a_column(registry, rows, tmp_path):
    registry.fit(rows)
    before = registry.weights("risk")
    later = tmp_path / "later.csv"
    later.write_text("visit,patient,age,ward,day,pulse,outcome\nv,p,50,A,2025-04-01,70,moved\n")
    with pytest.raises(ApiError, match="pulse"):
        registry.add("visits", later)
    registry.extend_schema("visits", columns=[{"name": "pulse", "type": "number"}])
    with pytest.raises(ApiError, match="--map-class"):
        registry.add("visits", later)
    assert registry.extend_schema("visits", classes=["moved"]).version == 3
    assert registry.add("visits", later).records == 1
    assert registry.add_visits(rows).records == 0

    kept = registry.train("risk")
    assert "leaves out 1 record" in kept.notes[0]
    assert registry.weights("risk") == before
    assert registry.train("risk", schema_version="latest").records == 121
    answer = registry.predict("risk", ROW | {"pulse": 80}).predictions[0]
    assert list(answer.probabilities) == ["home", "stay", "moved"]
    registry.forget("visits", subjects=["patient-17"])
    assert registry.verify("risk").verified


def test_no_shard_mixes_labels_and_a_source_keeps_its_own(registry, rows):
    registry.add_visits(rows[:60], source="open", label="public")
    registry.add_visits(rows[60:], source="closed", label="secret")
    registry.train("risk", **SMALL)
    heads = [stage for stage in registry.version("risk").stages if stage.slice == 2]
    seen = {
        label: sum(s.records for s in heads if s.label == label) for label in ("public", "secret")
    }
    assert (len(heads), seen) == (6, {"public": 60, "secret": 60})
    with pytest.raises(ApiError, match='has the label "secret"'):
        registry.add_visits(rows, source="closed", label="public")


def test_images_give_the_same_model_from_an_array_a_folder_and_a_zip(registry, tmp_path):
    from PIL import Image

    images = np.random.default_rng(0).integers(0, 256, (40, 6, 5, 3), np.uint8)
    labels = np.arange(40) % 2
    np.savez(tmp_path / "set.npz", x=images, y=labels)
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            Image.fromarray(image).save(png := io.BytesIO(), "png")
            archive.writestr(f"set/{label}/{number}.png", png.getvalue())
        archive.extractall(tmp_path)
    for name in ("set.npz", "set.zip", "set"):
        registry.add(name, tmp_path / name)
        registry.train(name, name, **SMALL)
    assert registry.weights("set.npz") == registry.weights("set.zip") == registry.weights("set")
    registry.forget("set", records=[next(registry.records("set")).key])
    assert registry.verify("set").verified
    assert registry.predict("set", {"image": images[0]}).predictions[0].class_ in ("0", "1")


def test_an_upload_streams_to_disk_and_is_encrypted_there(registry):
    def arriving():
        yield b'--b\r\nContent-Disposition: form-data; name="f"; filename="big.csv"\r\n\r\nx,y\n'
        yield b"planted-Zq7,a\nother,b\n" * 50_000
        spool = eventually(lambda: next((registry.home / "uploads").glob("*"), None))
        eventually(lambda: spool.stat().st_size > 1_000_000)
        assert not residue.places_of("planted-Zq7", registry.home)
        yield b'\r\n--b\r\nContent-Disposition: form-data; name="options"\r\n\r\n{"target": "y"}'
        yield b"\r\n--b--\r\n"

    form = {"Content-Type": "multipart/form-data; boundary=b"}
    added = registry.http("POST", "/datasets/big/sources", content=arriving(), headers=form)
    assert added.json()["records"] == 100_000


def test_an_upload_that_is_cut_off_adds_nothing(registry):
    start = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.csv"\r\n\r\nx,y\n1,a\n'
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    refusal = registry.http("POST", "/datasets/cut/sources", content=start, headers=form)
    assert (refusal.status_code, list(registry.datasets())) == (422, [])


def test_a_spooled_file_reads_back_from_any_position(tmp_path):
    spool, contents = Spool(tmp_path / "spool"), [os.urandom(size) for size in (7, 0, 200_001)]
    extents = [spool.write(content) or spool.end_file() for content in contents]
    for extent, content in zip(extents, contents, strict=True):
        with extent.open() as file:
            assert file.read() == content
            for back in (0, min(5, len(content)), len(content) // 3):
                file.seek(-back, io.SEEK_END)
                assert file.read(70_000) == content[len(content) - back :][:70_000]
    spool.close()


def test_no_add_and_no_forget_reads_every_record_to_find_a_few(registry, rows):
    registry.add_visits(rows[:-5])
    asked = []

    def note(_connection, _cursor, statement, parameters, _context, many):
        if not many and statement.startswith("SELECT") and "FROM record" in statement:
            asked.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        registry.add_visits(rows[-5:])
        registry.forget("visits", records=[row.visit for row in rows[:30]], subjects=["patient-1"])
    finally:
        event.remove(Engine, "before_cursor_execute", note)
    with closing(sqlite3.connect(registry.home / "registry.db")) as database:
        plans = [database.execute(f"EXPLAIN QUERY PLAN {text}", values) for text, values in asked]
        steps = [step for plan in plans for *_, step in plan if " record " in f"{step} "]
    assert steps
    assert not [step for step in steps if "SCAN" in step or step.endswith("(dataset_id=?)")]
