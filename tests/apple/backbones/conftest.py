import pytest

from tests.support.backbones import tiny_backbones


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    with tiny_backbones(tmp_path_factory.mktemp("backbones")) as root:
        yield root
