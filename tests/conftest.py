import gc
import os
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest

SHARED_DATA = Path(os.environ.get("APPLE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_addoption(parser):
    parser.addoption(
        "--on-cluster", action="store_true", help="put registries on PostgreSQL and S3"
    )


def pytest_configure():
    gc.set_threshold(10_000)  # as in `apple serve`


def pytest_collection_finish():
    """Or each full collection walks all that was imported, for half a second."""
    gc.collect()
    gc.freeze()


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


@pytest.fixture(scope="session")
def postgres():
    from tests.support.services import postgres_server

    with postgres_server() as running:
        yield running


@pytest.fixture(scope="session")
def s3():
    from tests.support.services import s3_server

    with s3_server() as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def _on_cluster(request):
    with ExitStack() as stack:
        if request.config.getoption("--on-cluster"):
            from tests.support.on_cluster import homes_on

            stack.enter_context(homes_on(*map(request.getfixturevalue, ("postgres", "s3"))))
        yield


@pytest.fixture(scope="session")
def crew():
    """Warm workers that every server shares, since each takes a second or two to import torch."""
    from apple_server.workers.crew import Crew
    from tests.support.head_start import shared_routes

    with closing(Crew(2)) as shared, shared_routes():
        yield shared


@pytest.fixture
def open_server(tmp_path, crew):
    """Starts a real server, on a new home unless it is given one."""
    from apple_server.serving import embedded
    from tests.support.head_start import new_home

    homes = (new_home(tmp_path / f"home-{number}") for number in count())
    with ExitStack() as servers:
        yield lambda home=None: servers.enter_context(embedded(home or next(homes), crew))


@pytest.fixture
def server(open_server):
    return open_server()


@pytest.fixture
def client(server):
    from apple_clients import Client

    with Client(server.url, server.token) as connected:
        yield connected


@pytest.fixture
def set_limits(monkeypatch, request):
    """For this process and those that it starts, but not for the workers that tests share."""
    from apple.limits import limits, variable

    def set_(**values):
        for name, value in values.items():
            monkeypatch.setenv(variable(name), str(value))
        limits.cache_clear()

    if "crew" in request.fixturenames:
        request.getfixturevalue("crew").warm()
    yield set_
    limits.cache_clear()
