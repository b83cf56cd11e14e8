"""What PostgreSQL's files, a dump and a versioned bucket give to someone who has the key store."""

import shutil
import struct
from types import SimpleNamespace

import pytest

from apple_server.errors import StoreError
from apple_server.storage.blobs import Blobs
from apple_server.storage.keys import Keys
from apple_server.storage.postgres.veils import Veils
from tests.support import patients
from tests.support.registry import SMALL
from tests.support.residue import checkpoint_digests, open_blobs, places_of

ROWS = patients.visits(60)
GONE = ROWS[0].but(source="leaving-Zq7", visit="v-Zq7", patient="person-Zq7", ward="planted-Zq7")
TEXTS = GONE.source, GONE.visit, GONE.patient, GONE.ward
CONTROL = "deleted-in-the-clear-Zq7"


def seize(cluster, name):
    """All that the two servers have, with the key store as it is now, laid out like a home."""
    stores, home = cluster.stores, cluster.folder / name
    shutil.copytree(cluster.keys, home / "keys")
    (blobs := Blobs(home / "blobs")).folder.mkdir()
    for (path, _), content in stores.s3.versions(stores.name).items():
        if not path.endswith("/registry/seal"):
            blobs.put(path.rpartition("/")[2], content)

    stores.execute("CHECKPOINT")
    ((oid,),) = stores.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
    data = stores.postgres.folder / "data"
    places = {
        "heap": _contents((data / "base" / str(oid)).iterdir()),
        "wal": _contents(path for path in (data / "pg_wal").iterdir() if path.is_file()),
        "log": _contents([stores.postgres.folder / "server.log", cluster.journal]),
        "dump": stores.postgres.dump(stores.name),
    }

    def holding(content):
        forms = content, content.hex().encode()
        return {place for place, held in places.items() if any(form in held for form in forms)}

    return SimpleNamespace(home=home, holding=holding, veils=Veils(Keys(home / "keys"), name))


def _contents(paths):
    return b"".join(path.read_bytes() for path in paths)


@pytest.fixture(scope="module")
def story(new_cluster):
    with new_cluster() as cluster:
        registry, stores = cluster.service(), cluster.stores
        registry.fit([*ROWS, GONE], **SMALL | {"shards": 1, "slices": 1})
        stages = registry.version("risk").stages
        veiled = stores.execute(
            "SELECT name FROM source UNION SELECT digest FROM stage UNION SELECT loss FROM stage "
            "UNION SELECT parts FROM version UNION SELECT classes FROM block"
        )
        (pseudonyms,) = stores.execute(
            "SELECT record.id, subject, content FROM record JOIN source ON source.id = source_id "
            "WHERE source.records = 1"
        )
        stores.execute(f"CREATE TABLE control AS SELECT '{CONTROL}' AS text; DELETE FROM control")
        stores.execute("ALTER TABLE control OWNER TO apple")
        before = seize(cluster, "before")
        assert registry.forget("visits", sources=[GONE.source]).status == "done"
        yield SimpleNamespace(
            before=before,
            after=seize(cluster, "after"),
            stages=stages,
            veiled=[value for (value,) in veiled],
            pseudonyms=pseudonyms,
        )


def test_the_search_finds_a_deleted_row_that_was_stored_in_the_clear(story):
    assert story.after.holding(CONTROL.encode()) == {"heap", "wal"}
    assert story.after.holding(b"visits") >= {"heap", "wal", "dump"}


def test_the_database_never_held_a_value_an_id_a_name_or_a_figure(story):
    (stage,) = story.stages
    figures = [stage.digest.encode(), repr(stage.loss).encode(), struct.pack("<d", stage.loss)]
    for content in [*(text.encode() for text in TEXTS), *figures]:
        assert not story.before.holding(content)
        assert not story.after.holding(content)


def test_no_key_is_left_for_what_the_log_keeps_veiled(story):
    lifted = {story.before.veils.lift(value).decode() for value in story.veiled}
    assert {GONE.source, story.stages[0].digest, repr(story.stages[0].loss)} <= lifted
    assert any("wal" in story.after.holding(value) for value in story.veiled)
    for value in story.veiled:
        with pytest.raises(StoreError, match="does not hold the keys"):
            story.after.veils.lift(value)
    old, new = (
        {path.read_bytes() for path in seized.home.glob("keys/veil-*")}
        for seized in (story.before, story.after)
    )
    assert old
    assert old.isdisjoint(new)


def test_pseudonyms_leave_the_tables_files_and_stay_in_the_log_alone(story):
    for pseudonym in story.pseudonyms:
        assert story.before.holding(pseudonym) >= {"heap", "dump"}
        assert story.after.holding(pseudonym) <= {"wal"}


def test_no_version_in_the_bucket_opens_to_the_forgotten(story):
    before, after = story.before.home, story.after.home
    assert Blobs(before / "blobs").sizes().keys() < Blobs(after / "blobs").sizes().keys()
    for text in TEXTS:
        assert places_of(text, before)
        assert not places_of(text, after)
    digest = story.stages[0].digest
    assert digest in checkpoint_digests(open_blobs(before))
    assert digest not in checkpoint_digests(open_blobs(after))
