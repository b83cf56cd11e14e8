"""Small pictures, and training a network on them with no registry."""

import numpy as np
import pytest

from apple.data.schema import Schema
from apple.graph.plan import Shard, Slice, plan
from apple.models.architecture import Lesson, architecture
from apple.models.cnn.model import Cnn
from apple.models.defaults import write_out
from apple.models.features import Examples
from apple.recipe import RecipeChoices

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SHAPE = (9, 12, 3)
TINY = {
    "cnn": {"hidden": (8, 8), "dropout": 0.1},
    "resnet": {"hidden": (8, 8)},
    "vit": {"hidden": (16,), "depth": 1, "heads": 2, "patch": 4},
}
AUGMENTED = {"shift": 2, "warp": 0.2, "flip": True}
QUICK = {"slices": 2, "epochs": 2, "batch_size": 16}


class Unfused(Cnn):
    """The same network, which a GPU trains as a module."""

    def module(self):
        return super().module()


def pictures(count, seed=0, shape=SHAPE):
    """Noise in which each of three classes has a bright channel."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    bright = np.arange(shape[2]) == labels[:, None, None, None]
    pixels = random.integers(100, size=(count, *shape)) + 150 * bright
    return pixels.astype(np.uint8), labels


def examples_of(pixels):
    return Examples(pixels.reshape(len(pixels), -1), np.empty((len(pixels), 0)))


def network(task="classify", shape=SHAPE, kind=architecture, **choices):
    classes = ("0", "1", "2") if task == "classify" else ()
    schema = Schema(kind="image", task=task, classes=classes, image_shape=shape)
    settings = QUICK | TINY.get(choices["arch"], {}) | choices
    return kind(write_out(RecipeChoices(**settings), schema, 1), schema)


def train(net, shards=(0,), device="cpu"):
    """The last checkpoint of each of these shards. They differ in size."""
    slices = [
        Slice(Shard("public", shard), position, b"", 20 + 3 * shard)
        for shard in shards
        for position in range(net.recipe.slices)
    ]
    chains, parents = plan(net.recipe, net.schema, slices), [None] * len(shards)
    data = [pictures(c[-1].seen, c[-1].shard.index, net.schema.image_shape) for c in chains]
    scale = 1 if net.schema.task == "classify" else 100.0
    for stages in zip(*chains, strict=True):
        lessons = [
            Lesson(stage, parent, examples_of(pixels), labels * scale)
            for stage, parent, (pixels, labels) in zip(stages, parents, data, strict=True)
        ]
        parents = [learned.checkpoint for learned in net.train(lessons, device)]
    return parents


def offer(folder, package, names):
    """Installs, in that folder, a package that offers these of `own_modules`."""
    record = folder / f"{package}-2.5.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {package}\nVersion: 2.5\n")
    lines = [f"{name} = tests.support.own_modules:{name}" for name in names]
    (record / "entry_points.txt").write_text("\n".join(["[apple.architectures]", *lines]))
