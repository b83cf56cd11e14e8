"""The twin test at the shapes for which a GPU packs moments, pushes shares or spreads the stack."""

import numpy as np
import pytest

from apple_kernels.mlp import Mlp, Optimizer
from apple_kernels.mlp.layout import Layout
from tests.support.twins import DEVICES, forgets_exactly


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("hidden", "optimizer", "traits"),
    [
        ((256,), "adam", {"packs", "pushes"}),
        ((256,), "sgd", {"pushes"}),
        ((256, 128), "adam", {"packs", "spreads"}),
        ((64, 32), "sgd", {"spreads"}),
    ],
    ids=["packed and pushed", "pushed", "packed and spread", "spread"],
)
def test_an_mlp_of_images_forgets_exactly(crew, tmp_path, hidden, optimizer, traits, device):
    layout = Layout.of(Mlp(784, hidden, 3, "cross_entropy"), Optimizer(optimizer, 64))
    assert {name for name in ("packs", "pushes", "spreads") if getattr(layout, name)} == traits
    for seed, source in enumerate(("kept", "gone")):
        images = np.random.default_rng(seed).integers(0, 256, (90, 28, 28), np.uint8)
        np.savez(tmp_path / source, images=images, labels=np.arange(90) % 3)

    def add(registry, whole):
        for source in ("gone", "kept") if whole else ("kept",):
            registry.add("data", tmp_path / f"{source}.npz", source=source)

    recipe = {"arch": "mlp", "hidden": hidden, "optimizer": optimizer, "batch_size": 64}
    recipe |= {"shards": 2, "slices": 2, "place_by": "record", "epochs": 1, "min_steps": 10}
    forgets_exactly(crew, add, {"sources": ["gone"]}, device, **recipe)
