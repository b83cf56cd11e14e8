"""What a stored release holds: every kind of stage and every architecture, on made-up rows."""

import json

import numpy as np

from tests.support import patients
from tests.support.nets import pictures

GONE = "gone-Zq7"
"""A source of every dataset, which each later release forgets."""
PLANTED = "ward-Zq7", "person-Zq7", "words-Zq7"
"""Only that source holds them."""

BRIEF = {"shards": 1, "slices": 1, "epochs": 1}
DENSE = BRIEF | {"buckets": 16, "min_steps": 0}
MLP = DENSE | {"arch": "mlp", "hidden": (4,)}
PRIVATE = {"epsilon": 50, "noise": 1.0}
MODELS = {
    "mlp": ("visits", MLP | {"shards": 2, "slices": 2}),
    "linear": ("visits", DENSE | {"arch": "linear"}),
    "ridge": ("visits", {"arch": "ridge", "shards": 1, "buckets": 16}),
    "trees": ("visits", {"arch": "trees", "shards": 1, "rounds": 3, "leaf_records": 2}),
    "private": ("visits", BRIEF | PRIVATE | {"arch": "linear", "buckets": 16}),
    "joint": ("wards", MLP | {"cohorts": 1, "site_rounds": 2}),
    "cnn": ("pictures", BRIEF | {"arch": "cnn", "hidden": (8, 8)}),
    "resnet": ("pictures", BRIEF | {"arch": "resnet", "hidden": (8,)}),
    "vit": ("pictures", BRIEF | {"arch": "vit", "hidden": (8,), "depth": 1, "heads": 2}),
    "module": ("pictures", BRIEF | {"arch": "module", "module": "flat"}),
    "scattering": ("pictures", BRIEF | PRIVATE | {"arch": "scattering"}),
    "head": ("pictures", BRIEF | {"arch": "linear", "backbone": "vit"}),
    "lora": ("pictures", BRIEF | {"arch": "lora", "backbone": "vit", "rank": 2}),
    "gated-conv": ("notes", BRIEF | {"arch": "gated-conv", "hidden": (8,), "window": 16}),
}
STUDENTS = {
    "distilled": {},
    "pate": {"answers": 20, "threshold": 1, "threshold_noise": 2, "answer_noise": 2},
}
MODULE = """from math import prod

from torch import nn


def flat(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(prod(shape), outputs))
"""


def write_surroundings(folder):
    """The user's own module and backbone, which lie outside a home."""
    import torch
    import transformers as hf

    (record := folder / "modules" / "stored-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: stored\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[apple.architectures]\nflat = stored_module:flat\n")
    (record.parent / "stored_module.py").write_text(MODULE)

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 8, "patch_size": 4}
    config = hf.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    hf.ViTModel(config).save_pretrained(backbone := folder / "backbones" / "vit")
    preparation = {"size": 8, "image_mean": [0.5] * 3, "image_std": [0.2] * 3}
    (backbone / "preprocessor_config.json").write_text(json.dumps(preparation))


def fill(registry, scratch, questions):
    """Gives, for each model, the file in `questions` that it is asked, or None for a sample."""
    asked = _add(registry, scratch, questions)
    for name, (dataset, recipe) in MODELS.items():
        registry.train(name, dataset, "cpu", **recipe)
    for name, way in STUDENTS.items():
        registry.distill("mlp", "pool", name, hidden=(4,), buckets=16, epochs=1, min_steps=0, **way)

    registry.forget("visits", subjects=["patient-1"], reference="an earlier request")
    registry.alias("mlp", "production")
    registry.scores("mlp")
    registry.export("mlp", scratch / "mlp.onnx")
    registry.audit("mlp", references=0)
    registry.impact("mlp", 1)
    registry.plan("mlp", [1], [1])
    files = {name: asked[dataset] for name, (dataset, _) in MODELS.items()}
    return files | dict.fromkeys(STUDENTS, asked["visits"])


def _add(registry, scratch, questions):
    ward, person, words = PLANTED
    rows = [row.but(source=GONE) if row.source == "east" else row for row in patients.visits(90)]
    rows.append(rows[0].but(source=GONE, visit="last", patient=person, ward=ward))
    registry.add_visits(rows)
    held = [row.but(source="held", patient=row.visit) for row in patients.visits(40, 1, 100)]
    registry.add_visits(held, evaluation=True)
    pool = [row.but(patient=row.visit) for row in patients.visits(30, 2, 200)]
    registry.add_visits(pool, dataset="pool")

    registry.add_visits([row for row in rows if row.source == "north"], dataset="wards")
    site = registry.invite(GONE, patients.visits(30, 3, 300), dataset="wards")
    site.start().up()

    for seed, source in enumerate(("kept", GONE)):
        pixels, labels = pictures(9, seed, (8, 8, 3))
        np.savez(scratch / "pictures.npz", images=pixels, labels=labels)
        registry.add("pictures", scratch / "pictures.npz", source=source)
        text = f"the note says {words if seed else 'nothing'}, " * 4
        (scratch / "notes.jsonl").write_text(json.dumps({"text": text}))
        registry.add("notes", scratch / "notes.jsonl", kind="text", source=source)

    table = patients.write(questions / "visits.csv", patients.visits(4, 4, 400)).name
    pixels, labels = pictures(3, 2, (8, 8, 3))
    np.savez(questions / "pictures.npz", images=pixels, labels=labels)
    return {"visits": table, "wards": table, "pictures": "pictures.npz", "notes": None}
