import csv
import shutil
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import apple
from apple.backbones import features
from apple_clients.errors import ErasureFailed, JobFailed
from apple_server.settings import load_settings
from apple_server.storage.store import Store
from apple_server.tasks.arrow import read_table, seal_table
from apple_server.workers.crew import Crew
from tests.support.backbones import WORDS, tiny_backbones
from tests.support.registry import fresh_registry, receipt_of
from tests.support.residue import open_blobs
from tests.support.twins import DEVICES, forgets_exactly

TINY = {"shards": 2, "slices": 2, "epochs": 2, "batch_size": 8}
HEAD = {**TINY, "arch": "mlp", "hidden": (16,)}
SOURCES = {"kept": (0, 20), "gone": (1, 4), "held-out": (2, 6)}
"""The seed and the size of each."""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    with tiny_backbones(tmp_path_factory.mktemp("backbones")) as root:
        yield root


@pytest.fixture(scope="module")
def crew(folders):
    """One trainer, since each takes seconds to import transformers."""
    with closing(Crew(1)) as own:
        yield own


@pytest.fixture
def registry(crew, tmp_path):
    with fresh_registry(crew) as fresh:
        add_texts(fresh, tmp_path, "kept", "gone")
        yield fresh


@pytest.fixture
def own(folders, request):
    """A copy of BERT to change or to lose."""
    return shutil.copytree(folders / "bert", folders / f"own-{abs(hash(request.node.name))}")


def pixels_of(source):
    seed, count = SOURCES[source]
    return np.random.default_rng(seed).integers(0, 256, (count, 6, 5, 1), np.uint8)


def texts_of(source):
    seed, count = SOURCES[source]
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(4, 30))) for _ in range(count)]


def add_images(registry, folder, *sources):
    for source in sources:
        pixels = pixels_of(source)
        np.savez(folder / "images.npz", images=pixels, labels=np.arange(len(pixels)) % 2)
        registry.add("data", folder / "images.npz", source=source)


def add_texts(registry, folder, *sources, **options):
    """In one upload, and so in one block."""
    with (folder / "texts.csv").open("w", newline="") as file:
        rows = [(s, text, "ab"[n % 2]) for s in sources for n, text in enumerate(texts_of(s))]
        csv.writer(file).writerows([("site", "text", "label"), *rows])
    roles = {"kind": "text", "target": "label", "source_column": "site"}
    registry.add("data", folder / "texts.csv", **roles, **options)


def stored_tables(home):
    """Every table that a key under the home opens."""
    streams = [blob for blob in open_blobs(home).values() if blob.startswith(b"\x28\xb5\x2f\xfd")]
    return [pa.ipc.open_stream(pa.input_stream(memoryview(s), "zstd")).read_all() for s in streams]


def stored_features(home):
    return {
        (row["text"], row[name])
        for table in stored_tables(home)
        for name in features.cached_columns(table)
        for row in table.to_pylist()
    }


def block_blobs(registry):
    return registry.execute("SELECT blob_id FROM block")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("arch", "backbone"),
    [
        ("mlp", "dinov2"),
        ("linear", "resnet"),
        ("ridge", "bert"),
        ("lora", "vit"),
        ("lora", "dinov2"),
        ("lora", "bert"),
    ],
)
def test_a_model_on_a_backbone_forgets_exactly(crew, folders, tmp_path, device, arch, backbone):
    def add(registry, whole):
        sources = ["gone", "kept"] if whole else ["kept"]
        (add_texts if backbone == "bert" else add_images)(registry, tmp_path, *sources)

    recipe = {"arch": arch, "backbone": str(folders / backbone), "place_by": "record"}
    recipe |= {} if arch == "ridge" else TINY
    download = forgets_exactly(crew, add, {"sources": ["gone"]}, device, **recipe)
    assert folders.name.encode() not in download


@pytest.mark.parametrize("arch", ["mlp", "lora"])
def test_it_learns_and_its_download_answers_as_the_service_does(crew, tmp_path, arch):
    texts = [f"{one} {two}" for one in WORDS[:4] for two in WORDS[4:10]]
    labels = ["spam" if text.startswith(("win", "cash")) else "ham" for text in texts]
    (tmp_path / "texts.csv").write_text(
        "\n".join(["text,label", *map(",".join, zip(texts, labels, strict=True))])
    )
    rows = [{"text": text} for text in texts]
    with fresh_registry(crew) as registry:
        registry.add("data", tmp_path / "texts.csv", kind="text", target="label")
        settings = {"shards": 1, "slices": 1, "epochs": 40, "learning_rate": 0.02}
        registry.train("model", device="cpu", arch=arch, backbone="bert", **settings)
        served = registry.predict("model", rows).predictions
        loaded = apple.load(registry.download("model", tmp_path / "model.safetensors"))
    assert [one.class_ for one in served] == labels
    assert loaded.predict(rows) == served


def test_an_export_takes_the_features(registry, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    registry.train("model", device="cpu", backbone="bert", **HEAD)
    registry.export("model", path := tmp_path / "model.onnx")
    rows = [{"text": "win cash now"}, {"text": "see you"}]
    (answers,) = onnxruntime.InferenceSession(path).run(None, apple.encoder(path).encode(rows))
    served = registry.predict("model", rows).predictions
    np.testing.assert_allclose(answers[:, 0], [one.probabilities["a"] for one in served], atol=1e-5)


def test_receipts_and_cards_say_that_the_backbones_own_data_is_out_of_scope(registry):
    def said(source):
        receipt = receipt_of(registry, registry.forget("data", sources=[source]).id)
        return [limit for limit in receipt.out_of_reach if "out of scope" in limit]

    assert not said("nobody")
    registry.train("model", backbone="bert", **HEAD)
    digest = registry.version("model").recipe.backbone.digest[:16]
    for source in ("gone", "somebody else"):
        (limit,) = said(source)
        assert f"bert (digest {digest})" in limit
    assert digest in registry.card("model").markdown.partition("## Limits")[2]


def test_a_stored_recipe_gives_the_same_model_and_changed_bytes_are_refused(registry, own):
    registry.train("model", backbone=own.name, **HEAD)
    stored = registry.model("model").recipe
    registry.train("twin", **stored.model_dump(mode="json"))
    assert registry.weights("twin") == registry.weights("model")
    (own / "config.json").write_text((own / "config.json").read_text() + " ")
    with pytest.raises(JobFailed, match="have changed"):
        registry.train("model")


def test_a_second_model_reads_the_cache_and_a_replay_does_not(registry):
    registry.train("plain", arch="lora", backbone="bert", **TINY)  # cuts slices with no features
    registry.train("first", backbone="bert", **HEAD)
    store = Store(load_settings(registry.home))
    store.purge()
    assert all(map(features.cached_columns, stored_tables(registry.home)))

    ((block,),) = block_blobs(registry)
    table = read_table(store.blobs, store.sealed(block))
    (name,) = features.cached_columns(table)
    wrong = table.drop_columns(name).append_column(name, table[name][::-1])
    with store.db.write() as session:
        store.keep(session, [forged := seal_table(store.blobs, wrong, "forged")])
    registry.execute(f"UPDATE block SET blob_id = '{forged.id}'")

    registry.train("second", backbone="bert", seed=1, **HEAD)
    assert block_blobs(registry) == [(forged.id,)]
    assert registry.verify("first").verified
    findings = registry.verify("second").mismatched
    assert {finding.reason for finding in findings} == {"the replay gave other bits"}


def test_a_reader_looks_again_when_a_block_gets_its_features(registry):
    store, seen = Store(load_settings(registry.home)), []

    def read(_):
        seen.append(block_blobs(registry)[0][0])
        if len(seen) == 1:
            registry.train("model", backbone="bert", **HEAD)
            store.purge()
        return read_table(store.blobs, store.sealed(seen[-1]))

    assert features.cached_columns(store.read_blobs(read))
    assert len(set(seen)) == 2


def test_a_forget_needs_no_backbone_and_leaves_no_features(registry, crew, own, tmp_path):
    recipe = {**HEAD, "backbone": own.name, "place_by": "record"}
    registry.train("head", **recipe)
    add_texts(registry, tmp_path, "held-out", evaluation=True)  # scoring caches its features
    registry.train("adapted", arch="lora", backbone=own.name, place_by="record", **TINY)
    before = stored_features(registry.home)
    theirs = {cached for text, cached in before if text in texts_of("gone")}
    assert (len(before), len(theirs)) == (30, 4)

    shutil.rmtree(own)
    crew.close()  # its next workers have no copy in memory, so any use of the backbone fails
    with pytest.raises(ErasureFailed, match="a folder that this machine lacks"):
        registry.forget("data", sources=["gone"])

    successor = registry.version("head")
    assert (successor.version, successor.records, successor.scores.records) == (2, 20, 6)
    assert stored_features(registry.home) == {pair for pair in before if pair[1] not in theirs}
    files = [path.read_bytes() for path in registry.home.rglob("*") if path.is_file()]
    contents = files + list(open_blobs(registry.home).values())
    assert not any(cached in content for cached in theirs for content in contents)
    assert not registry.execute("SELECT id FROM stage WHERE state = 'tainted'")
