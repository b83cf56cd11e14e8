"""A user's module is found among the installed packages, and tried before it trains."""

import numpy as np
import pytest

from apple.errors import RecipeError
from tests.support.nets import DEVICES, examples_of, network, offer, pictures, train

FAULTS = {
    "python_random": "it reads Python's `random`",
    "numpy_random": "it reads NumPy's global generator",
    "clock": r"it reads the clock, with time\(\)",
    "calendar": r"it reads the clock, with datetime.now\(\)",
    "own_generator": r"differ, first in the output of forward \(Net\)",
    "unseeded_start": "differ, first in the initial value of layer.bias",
    "unordered": "it uses put_, which torch cannot repeat",
    "unwritten": "memory that it never writes",
    "counts": "Keep that state in a buffer",
    "replaces": "it replaces mean",
    "always_drops": "two predictions differ",
    "mixes_rows": "depends on the other rows",
    "too_wide": r"\[16, 3, 9, 12\] it gives \[16, 6\]. Return one tensor of the shape \[16, 3\]",
    "squeezes": r"it gives \[3\]. Return one tensor of the shape \[1, 3\]",
    "pair": "it gives tuple",
    "no_module": "its entry point gives a str",
    "nothing_to_train": "no parameter to train",
    "wrong_inputs": "it raises RuntimeError: mat1 and mat2",
    "absent": "cannot be imported: AttributeError",
}
PATHS = {
    "Plain": "graphs",
    "frozen_projection": "graphs",
    "branches": "eager",
    "draws_on_the_host": "eager",
    "synchronises": "eager",
}


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    offer(tmp_path, "theirs", [*FAULTS, *PATHS])
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_module_is_refused_with_the_reason(name, device):
    with pytest.raises(RecipeError, match=f'"{name}" of theirs 2.5 .*{FAULTS[name]}'):
        train(network(arch="module", module=name), device=device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PATHS)
def test_a_sound_module_learns_the_same_alone_as_among_others(name, device):
    net, again = (network(arch="module", module=name, epochs=10) for _ in range(2))
    backend = net.backend(device)
    assert backend.name == (PATHS[name] if device == "cuda" else "cpu")
    assert "; theirs 2.5; " in backend.fingerprint
    (_, second), (alone,) = train(net, range(2), device), train(again, [1], device)
    assert second.digest() == alone.digest()
    pixels, labels = pictures(30, seed=99)
    answers = again.predict(second, examples_of(pixels))
    assert np.mean(answers.argmax(1) == labels) > 0.9


def test_weights_of_another_module_are_refused():
    (checkpoint,) = train(network(arch="module", module="Plain"))
    other = network(arch="module", module="frozen_projection")
    with pytest.raises(RecipeError, match=r"do not fit the module, first at module\.1\.bias"):
        other.predict(checkpoint, examples_of(pictures(1)[0]))


@pytest.mark.parametrize("named", [{}, {"module": "os:system"}])
def test_a_name_that_nothing_offers_lists_those_that_are(named):
    with pytest.raises(RecipeError, match=r"apple\.architectures.*--module\. Installed: Plain, "):
        network(arch="module", **named)


def test_a_name_that_two_packages_offer_is_refused(tmp_path_factory, monkeypatch):
    offer(folder := tmp_path_factory.mktemp("site"), "rival", ["Plain"])
    monkeypatch.syspath_prepend(folder)
    with pytest.raises(RecipeError, match=r"rival 2\.5 and theirs 2\.5 each offer"):
        network(arch="module", module="Plain")
