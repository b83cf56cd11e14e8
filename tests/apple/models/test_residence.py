"""The rule for which shards stay with a worker, against what a training keeps."""

from pkgutil import resolve_name

import pytest

from apple.graph.plan import Shard, Slice, plan
from apple.models.architecture import ARCHITECTURES, Stored, profile
from apple.models.build import Work, build
from apple.models.residence import resident_bytes
from apple.stash import Stash
from tests.support.cohorts import recipe_of
from tests.support.nets import DEVICES, SHAPE, pictures
from tests.support.private import image_rows, image_schema

IMAGES, ROWS = image_schema(SHAPE), 24


def test_the_profiles_know_just_the_architectures_that_keep_slices():
    for arch in ARCHITECTURES:
        own = profile(arch)
        assert hasattr(resolve_name(own.model), "resident") == bool(own.resident_row), arch


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("arch", ["mlp", "scattering"])
def test_a_shard_stays_in_about_the_room_that_the_rule_names_and_has_the_same_bits(arch, device):
    recipe = recipe_of(IMAGES, arch, slices=1, epochs=1, min_steps=5)
    rows, size = image_rows(*pictures(ROWS)), resident_bytes(recipe, IMAGES, ROWS)
    (chain,) = plan(recipe, IMAGES, [Slice(Shard("public", 0), 0, b"", ROWS)])

    def trained(room):
        stash, work = Stash(room), Work(chain, None, [Stored(lambda: rows, "slice")])
        ((output,),) = build(recipe, IMAGES, [work], device, stash=stash)
        return output.checkpoint.digest(), stash.names()

    (read_whole, none), (resident, kept) = trained(size - 1), trained(size + 8 * ROWS)  # targets
    assert (none, kept, resident) == (set(), {"slice"}, read_whole)
