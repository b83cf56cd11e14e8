import os
from pathlib import Path

import pytest

SHARED_DATA = Path(os.environ.get("APPLE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public datasets are not in {SHARED_DATA}; set APPLE_TEST_DATA")
    return SHARED_DATA
