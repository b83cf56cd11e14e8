"""The machine's own Chromium, for the dashboard's tests, its benchmark and its picture."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from playwright.sync_api import Browser, sync_playwright

NAMES = "chromium", "chromium-browser", "google-chrome"


def launching() -> dict[str, Any]:
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    if path is None:
        raise RuntimeError(
            "There is no Chromium on the PATH. Install it (`apt-get install chromium`), or set "
            "CHROMIUM to its path."
        )
    return {"executable_path": path, "args": ["--disable-gpu"]}


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as driver, closing(driver.chromium.launch(**launching())) as browser:
        yield browser
