from contextlib import ExitStack, closing

import pytest

from benchmarks.browser import chromium
from tests.support import patients
from tests.support.browsing import WIDE, Tab
from tests.support.registry import Registry


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_tab(browser):
    """Whatever a test does, no page may log an error, raise an alert or call another host."""
    tabs = []

    def opened(server, token="", **settings):
        context = browser.new_context(**{"viewport": WIDE, "reduced_motion": "reduce"} | settings)
        tabs.append(tab := Tab(contexts.enter_context(closing(context)), server.url))
        if token is not None:
            tab.go(f"token={token or server.token}")
            tab.role("heading", "Lineage").wait_for()
        return tab

    with ExitStack() as contexts:
        yield opened
    assert [fault for tab in tabs for fault in (*tab.faults, *tab.foreign)] == []


@pytest.fixture
def registry(server, tmp_path):
    with Registry(server, tmp_path) as connected:
        yield connected


@pytest.fixture
def rows():
    return patients.visits(120)


@pytest.fixture
def tab(registry, open_tab):
    return open_tab(registry.server)
