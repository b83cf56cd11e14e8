from functools import partial

import numpy as np
import pytest
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import nn
from torch.nn import functional

from apple.errors import RecipeError
from apple.models.architecture import ARCHITECTURES, architecture
from apple.models.checkpoint import Checkpoint
from apple.models.ensemble import Ensemble
from apple.privacy import dense, fused, steps
from apple.privacy.dense import DenseSums
from apple.privacy.descent import Run
from apple.privacy.modules import PerExample
from apple.privacy.noise import Noise
from apple.privacy.settings import can_be_private
from apple.privacy.units import Units
from apple.streams import Stream
from apple_kernels.mlp import Mlp
from tests.kernels.hopper import on_hopper
from tests.support.nets import DEVICES, SHAPE, TINY, offer, pictures
from tests.support.private import (
    SECRET,
    checkpoints,
    has_scale,
    image_rows,
    image_schema,
    private_recipe,
)

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")

SCHEMA = image_schema(SHAPE)
ROWS = image_rows(*pictures(90))


def opacus_sum(module, loss_of, clip):
    """By Opacus's own optimizer. Some of the gradients must be clipped, and some not."""
    hooked = GradSampleModule(module, loss_reduction="sum")
    descent = torch.optim.SGD(hooked.parameters())
    optimizer = DPOptimizer(descent, noise_multiplier=0, max_grad_norm=clip, expected_batch_size=1)
    loss_of(hooked).backward()
    norms = torch.cat([one.flatten(1) for one in optimizer.grad_samples], 1).norm(dim=1)
    optimizer.max_grad_norm = clip = float(norms.median())
    optimizer.clip_and_accumulate()
    return clip, [weight.summed_grad for weight in hooked.parameters()]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
@pytest.mark.parametrize("hidden", [(), (13,), (13, 5)])
def test_the_clipped_sum_of_dense_layers_is_that_of_opacus(hidden, loss, device):
    torch.manual_seed(0)
    mlp, rows_B = (
        Mlp(7, hidden, 3 if loss == "cross_entropy" else 1, loss),
        torch.randperm(400)[:300],
    )
    inputs_ND, weights_P = torch.randn(400, 7), torch.randn(mlp.size) / 2
    targets_N = torch.randint(3, (400,)) if loss == "cross_entropy" else torch.randn(400)
    layers = []
    for matrix, bias in mlp.layers(weights_P):
        layers += [layer := nn.Linear(*matrix.shape), nn.ReLU()]
        layer.load_state_dict({"weight": matrix.T, "bias": bias})

    def loss_of(module):
        outputs_BC, targets_B = module(inputs_ND[rows_B]), targets_N[rows_B]
        if loss == "cross_entropy":
            return functional.cross_entropy(outputs_BC, targets_B, reduction="sum")
        return 0.5 * (outputs_BC[:, 0] - targets_B).square().sum()

    clip, theirs = opacus_sum(nn.Sequential(*layers[:-1]), loss_of, 1.0)
    sum_P = torch.zeros(mlp.size, device=device)
    sums = DenseSums(mlp, clip, inputs_ND.to(device), targets_N.to(device))
    sums(weights_P.to(device), rows_B.to(device), 0, sum_P)
    ours = [part for matrix, bias in mlp.layers(sum_P.cpu()) for part in (matrix.T, bias)]
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("arch", TINY)
def test_the_clipped_sum_of_a_module_is_that_of_its_examples_one_by_one(arch):
    net = architecture(private_recipe(SCHEMA, arch=arch, hidden=TINY[arch]["hidden"]), SCHEMA).plain
    batch, start = tuple(map(torch.from_numpy, pictures(6))), net.start(Stream("test"))
    plain, gradients = net.loaded(Checkpoint(start)).requires_grad_(), []
    for example in zip(*(tensor.split(1) for tensor in batch), strict=True):
        parts = torch.autograd.grad(net.loss(plain, example), list(plain.parameters()))
        gradients.append(torch.cat([part.flatten() for part in parts]))
    clip = float(torch.stack(gradients).norm(dim=1).median())
    expected_P = sum(one * min(1, clip / one.norm()) for one in gradients)
    PerExample(net, start, "cpu").add_clipped(batch, clip, sum_P := torch.zeros_like(expected_P))
    torch.testing.assert_close(sum_P, expected_P, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_weights_carry_the_noise_that_is_paid_for_and_5_percent_off_would_show(device):
    """Black images leave the matrix to the noise alone. Most of these batches are empty."""
    shape = (60, 60, 3)
    schema, rows = image_schema(shape), image_rows(np.zeros((3, *shape), np.uint8), [0, 1, 2])
    choices = {"optimizer": "sgd", "epochs": 1, "sample_rate": 0.05, "clip": 0.7, "noise": 1.3}
    recipe = private_recipe(schema, arch="linear", **choices)
    (trained,) = checkpoints(recipe, schema, rows, device).values()

    divisor = 0.05 * max(trained.records, 2 * steps.count_sigma(recipe) / 20**0.5)
    scale = np.linalg.norm(steps.learning_rates(recipe, range(20))) * 0.7 * 1.3 / divisor
    matrix = trained.tensors["layers.0.weight"]
    assert [has_scale(matrix, off * scale) for off in (0.95, 1, 1.05)] == [False, True, False]


@on_hopper
@pytest.mark.parametrize("arch", ["linear", "mlp"])
def test_the_fused_kernel_is_the_default_and_takes_the_steps_of_plain_pytorch(arch):
    choices = {"optimizer": "sgd", "learning_rate": 0.01, "epochs": 3, "sample_rate": 0.5}
    recipe = private_recipe(SCHEMA, arch=arch, noise=0.02, weight_decay=0.1, **choices)
    model, (pixels, labels) = architecture(recipe, SCHEMA), pictures(90)
    assert [model.backend(device).name for device in ("cpu", "cuda")] == ["dp-dense", "dp-fused"]

    units = Units.of(image_rows(pixels, labels, subjects=["a", None, "b", None, None] * 18))
    run = Run(recipe, range(2, 6), units, 31.0, partial(Noise, SECRET, b"stage"))
    start_P = torch.randn(model.plain.mlp.size, generator=torch.Generator().manual_seed(0)) / 20
    task = run, start_P, torch.from_numpy(pixels).flatten(1), torch.from_numpy(labels).long()
    expected_P = dense.train(model.plain.mlp, *task, "cpu")
    (found_P,) = fused.train(model.plain.mlp, model.plain.optimizer, [task])
    assert (found_P - expected_P).norm() < 0.05 * (expected_P - start_P).norm()


def test_the_count_carries_the_noise_that_is_paid_for():
    schema, rows = image_schema((1, 1, 1)), image_rows(*pictures(90, shape=(1, 1, 1)))
    recipe = private_recipe(schema, arch="linear", epochs=2, sample_rate=1, noise=2)
    secrets = (bytes([number]) * 32 for number in range(200))
    counts = np.array([checkpoints(recipe, schema, rows, secret=s)[0, 0].records for s in secrets])
    (_, count) = steps.spend_of(recipe, 2).mechanisms
    assert has_scale(counts - 90, count.sigma / count.steps**0.5)


def test_a_step_takes_one_record_of_a_subject_however_many_there_are():
    units = Units.of(image_rows(*pictures(12), subjects=["a"] * 9 + ["b", None, None]))
    who, which = (Noise(SECRET, b"stage", purpose) for purpose in ("who", "which"))
    samples = [units.sample(0.5, who, which, step) for step in range(600)]
    assert max((sample < 9).sum() for sample in samples) == 1
    drawn = np.bincount(np.concatenate(samples))
    assert drawn[:9].min() > 15
    assert [drawn[:9].sum(), *drawn[9:]] == pytest.approx([300] * 4, abs=40)


def test_noise_repeats_for_its_owner_and_is_fresh_after_any_change():
    """The top row is black, so its weights are noise alone."""
    pixels, labels = pictures(30)
    pixels[:, 0] = 0
    recipe = private_recipe(SCHEMA, arch="linear", epochs=1, sample_rate=1)

    def signs(recipe=recipe, labels=labels, secret=SECRET):
        trained = checkpoints(recipe, SCHEMA, image_rows(pixels, labels), secret=secret)[0, 0]
        return tuple(np.sign(trained.tensors["layers.0.weight"][:36]).ravel())

    faster = recipe.model_copy(update={"learning_rate": 0.5})
    changed = signs(secret=SECRET[::-1]), signs(labels=[1, *labels[1:]]), signs(recipe=faster)
    assert len({signs(), signs(), *changed}) == 4


def test_empty_shards_and_slices_have_their_stages_and_their_noise():
    recipe = private_recipe(SCHEMA, arch="linear", shards=2, slices=3, epochs=3, sample_rate=0.5)
    trained = checkpoints(recipe, SCHEMA, ROWS)
    assert sorted(trained) == [(shard, position) for shard in range(2) for position in range(3)]
    assert len({checkpoint.digest() for checkpoint in trained.values()}) == 6
    assert all(one.tensors["layers.0.weight"].all() for one in trained.values())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("arch", ["linear", "mlp", "scattering", "cnn", "resnet", "vit"])
def test_each_architecture_learns_and_repeats_its_bits(arch, device):
    choices = {"epochs": 5, "sample_rate": 0.25, "noise": 0.05, "learning_rate": 0.01, "shards": 2}
    recipe = private_recipe(SCHEMA, arch=arch, **TINY.get(arch, {}), **choices)
    pixels, labels = pictures(90)
    pixels[labels == 1, ::2], pixels[labels == 2, :, ::2] = 0, 0  # scattering ignores brightness
    rows = image_rows(pixels, labels)
    first, again = (checkpoints(recipe, SCHEMA, rows, device)[0, 0] for _ in range(2))
    assert first.digest() == again.digest()
    assert (Ensemble(recipe, SCHEMA, [first]).predict(rows).argmax(1) == labels).mean() > 0.9


@pytest.mark.parametrize("arch", [arch for arch in ARCHITECTURES if not can_be_private(arch)])
def test_no_architecture_ignores_an_epsilon(arch):
    with pytest.raises(RecipeError, match=arch):
        private_recipe(SCHEMA, arch=arch)
    forged = private_recipe(SCHEMA).model_copy(update={"arch": arch, "filters": (4, 4)})
    with pytest.raises(RecipeError, match="cannot be trained with an epsilon"):
        architecture(forged, SCHEMA)


def test_training_without_a_secret_is_refused():
    with pytest.raises(ValueError, match="secret"):
        checkpoints(private_recipe(SCHEMA, arch="linear"), SCHEMA, ROWS, secret=b"")


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("normalises_by_batch", "BatchNorm"),
        ("mixes_rows_in_training", "depends on the others"),
        ("works_in_place", None),
    ],
)
def test_a_module_that_mixes_examples_is_refused(name, fault, tmp_path, monkeypatch):
    offer(tmp_path, f"private_{name}", [name])
    monkeypatch.syspath_prepend(tmp_path)
    recipe = private_recipe(SCHEMA, arch="module", module=name, epochs=1, sample_rate=0.5)
    if fault:
        with pytest.raises(RecipeError, match=fault):
            checkpoints(recipe, SCHEMA, ROWS)
    else:
        first, again = (checkpoints(recipe, SCHEMA, ROWS)[0, 0] for _ in range(2))
        assert first.digest() == again.digest()
