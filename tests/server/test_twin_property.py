"""The promise, under any sequence of events: each version is the one its records alone give."""

import random
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest

from apple.data.options import ReadOptions
from apple.data.reading import File, read_records
from apple.graph.placement import shards_of, slices_of
from apple_clients import ApiError
from tests.support import patients, residue
from tests.support.registry import fresh_registry, twin_weights

PLACEMENTS = [
    {"shards": 3, "place_by": "subject"},
    {"shards": 3, "place_by": "record"},
    {"shards": 2, "place_by": "source"},
    {"shards": "each"},
    {"shards": 2, "slice_by": {"column": "day", "unit": "month"}},
]
ARCHITECTURES = [
    {"arch": "mlp", "hidden": (64,)},
    {"arch": "linear"},
    {"arch": "ridge", "buckets": 32},
]
VICTIMS = [
    "subject",
    "subjects",
    "record",
    "source",
    "last row of a slice",
    "whole shard",
    "everything",
    "duplicate",
    "oddity",
]
STEPS = 14


class Story:
    """Keeps its own account of which rows each version should hold, and asks a twin."""

    def __init__(self, registry, crew, device, happened, ids, task):
        self.registry, self.crew, self.device, self.happened = registry, crew, device, happened
        self.schema, self.task = patients.schema(ids, task), task
        self.rows = []
        self.made = 0
        self.versions = {}  # (model, number): (recipe, rows), for those that are ready
        self.revoked = {}
        self.aliases = {}
        self.compared = set()

    def tell(self, dice):
        self.add(dice)
        self.train(dice, "first")
        for _ in range(STEPS):
            weights = {
                self.add: 1,
                self.train: 3,
                self.move_alias: 1,
                self.correct: bool(self.rows and self.schema.id_column),
                self.ask_for_a_successor: 2 * bool(self.revoked),
                self.forget: 4 * bool(self.rows),
            }
            dice.choices(list(weights), weights.values())[0](dice)
            self.each_new_version_equals_its_twin()
            self.aliases_are_where_they_should_be()

    def add(self, dice):
        new = patients.visits(dice.randint(8, 30), dice.random(), self.made, self.task)
        self.made += len(new)
        # Each upload has its own people, since a forgotten one may not return.
        era = f"{self.made}"
        new = [row.but(patient=f"{row.patient}/{era}") for row in new]
        new = [row.but(source=self._living(row.source)) for row in new]
        new[0] = new[0].but(ward=f"only-{era}-had", age=1e9)
        new[1] = new[2].but(visit=new[1].visit)
        assert self.registry.add_visits(new, self.schema).records == len(new)
        self.rows += new

    def train(self, dice, model=None):
        model = model or dice.choice(["first", "second"])
        as_before = (model, "latest") in self.aliases and dice.random() < 0.5
        recipe = {} if as_before else self._recipe(dice)
        built = self.registry.train(model, "visits", self.device, **recipe)
        stored = self.registry.version(model).recipe
        self.versions[model, built.version] = stored, list(self.rows)
        self.aliases[model, "latest"] = built.version
        self.happened.update(built.backends)

    def move_alias(self, dice):
        model, number = dice.choice(sorted(self.versions))
        self.registry.alias(f"{model}:{number}", "live")
        self.aliases[model, "live"] = number
        self.happened["alias"] += 1

    def correct(self, dice):
        wrong = dice.choice(self.rows)
        right = wrong.but(age=(wrong.age or 0) + 1)
        added = self.registry.add_visits([right], self.schema, replace=True)
        self._expect(added.erasure, [wrong])
        self.rows.append(right)
        self.happened["correction"] += 1

    def ask_for_a_successor(self, dice):
        model, number = dice.choice(sorted(self.revoked))
        built = self.registry.successor(f"{model}:{number}")
        self.versions[model, built.version] = self.revoked.pop((model, number))
        self.happened["successor on request"] += 1

    def forget(self, dice):
        # The rarest first, so that a short run meets them all.
        victim = min(VICTIMS, key=lambda kind: (self.happened[kind], dice.random()))
        doomed, selection = self._choose(victim, dice)
        if not doomed:
            return self.add(dice)
        plan = self.registry.forget("visits", dry_run=True, **selection)
        done = self.registry.forget("visits", **selection)
        foreseen = {"records", "stages_destroyed", "stages_trained", "stages_total"}
        assert plan.model_dump(include=foreseen) == done.model_dump(include=foreseen)
        self._expect(done, doomed)
        self.happened.update([victim, *(("gone", name) for name in selection.get("sources", ()))])
        return None

    def each_new_version_equals_its_twin(self):
        for model, number in sorted(self.versions.keys() - self.compared):
            recipe, rows = self.versions[model, number]
            twin = twin_weights(self.crew, rows, recipe.model_dump(), self.schema, self.device)
            assert self.registry.weights(f"{model}:{number}") == twin
            self.compared.add((model, number))

    def aliases_are_where_they_should_be(self):
        models = self.registry.models()
        assert {(m.name, a): n for m in models for a, n in m.aliases.items()} == self.aliases

    def _recipe(self, dice):
        arch = min(ARCHITECTURES, key=lambda one: (self.happened[one["arch"]], dice.random()))
        self.happened[arch["arch"]] += 1
        recipe = arch | {"seed": dice.getrandbits(63)}
        if arch["arch"] == "ridge":
            return recipe | dice.choice([{"shards": 1}, *PLACEMENTS[:-1]])
        steps = {"optimizer": dice.choice(["adam", "sgd"]), "epochs": 2, "batch_size": 32}
        return recipe | steps | {"slices": dice.randint(1, 4)} | dice.choice(PLACEMENTS)

    def _expect(self, erasure, doomed):
        def spared(rows):
            return [row for row in rows if not any(row is gone for gone in doomed)]

        assert (erasure.status, erasure.records) == ("done", len(doomed))
        tainted = {key for key, (_, rows) in self.versions.items() if spared(rows) != rows}
        assert {(one.model, one.version) for one in erasure.revoked} == tainted
        self.rows = spared(self.rows)
        self.revoked = {key: (recipe, spared(rows)) for key, (recipe, rows) in self.revoked.items()}
        for one in erasure.revoked:
            recipe, rows = self.versions.pop((one.model, one.version))
            held = [
                key for key, n in self.aliases.items() if (key[0], n) == (one.model, one.version)
            ]
            if held:
                self.versions[one.model, one.successor] = recipe, spared(rows)
                self.aliases |= dict.fromkeys(held, one.successor)
            else:
                self.revoked[one.model, one.version] = recipe, spared(rows)
            with pytest.raises(ApiError, match="revoked"):
                self.registry.weights(f"{one.model}:{one.version}")
        for ward in {row.ward for row in doomed if row.ward.startswith("only")}:
            assert not residue.places_of(ward, self.registry.home)

    def _choose(self, victim, dice):
        if victim in ("subject", "subjects", "oddity"):
            pool = [row for row in self.rows if victim != "oddity" or row.ward.startswith("only")]
            chosen = dice.sample(pool, min(len(pool), 5 if victim == "subjects" else 1))
            subjects = {row.patient for row in chosen}
            return [row for row in self.rows if row.patient in subjects], {"subjects": subjects}
        if victim in ("source", "everything"):
            sources = {row.source for row in self.rows}
            sources = sources if victim == "everything" else {dice.choice(sorted(sources))}
            return [row for row in self.rows if row.source in sources], {"sources": sources}

        read = self._as_records()
        if victim == "record":
            chosen = [dice.randrange(len(self.rows))]
        elif victim == "duplicate":
            digests = read["digest"].to_pylist()
            chosen = [at for at, digest in enumerate(digests) if digests.count(digest) > 1][:1]
        else:
            recipe = self.registry.model("first").recipe
            shards = shards_of(read, recipe, self.schema).tolist()
            shards = read["source"].to_pylist() if recipe.shards == "each" else shards
            slices = slices_of(read, recipe, self.schema).tolist()
            places = shards if victim == "whole shard" else list(zip(shards, slices, strict=True))
            smallest = min(places, key=places.count)
            chosen = [at for at, place in enumerate(places) if place == smallest]
        return [self.rows[at] for at in chosen], {"records": self._keys(chosen, read)}

    def _as_records(self):
        with TemporaryDirectory() as folder:
            paths = [
                patients.write(Path(folder) / str(at) / row.source, [row])
                for at, row in enumerate(self.rows)
            ]
            return pa.concat_tables(
                next(read_records([File.at(path)], self.schema, ReadOptions(), purpose="add"))
                for path in paths
            )

    def _keys(self, chosen, read):
        """Without ids, a row's key is its content's, and its occurrence."""
        listed = sorted(record.key for record in self.registry.records("visits"))
        keys = []
        for at in chosen:
            stem = f"{read['source'][at]}/{read['id'][at]}"
            fitting = [k for k in listed if k == stem or (not self.schema.id_column and stem in k)]
            keys.append(next(key for key in fitting if key not in keys))
        return keys

    def _living(self, source):
        while self.happened["gone", source]:
            source += "+"
        return source


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("ids", "task"), [(True, "classify"), (False, "regress")])
def test_every_version_is_its_twin_whatever_happens(crew, device, ids, task):
    happened = Counter()
    wanted = {*VICTIMS, "alias", "successor on request", "mlp", "linear", "ridge"}
    wanted |= {"correction"} if ids else set()
    wanted |= {"fused"} if device == "cuda" else set()
    # Seed after seed, until every kind of event has been met.
    for seed in range(20):
        with fresh_registry(crew) as registry:
            Story(registry, crew, device, happened, ids, task).tell(random.Random(seed))
        if seed and all(happened[event] for event in wanted):
            return
    pytest.fail(f"never happened: {wanted - set(+happened)}")
