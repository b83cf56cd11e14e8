"""How soon the lineage of 1,000 sources and 250 shards can be used.

Usage: python -m benchmarks.dashboard [source | subject]

The clock runs from opening the login link with an empty cache until the graph is drawn, and on
until a source has been searched for and all that it feeds is lit. Each time is the median of five
visits, the first to a server that has never served the page. "At worst" is the slowest of them.
"""

import random
import statistics
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from playwright.sync_api import Browser, CDPSession

from apple_clients import Client
from benchmarks.browser import chromium
from benchmarks.service import Service, serving

SOURCES, SHARDS, RECORDS_EACH, REPEATS = 1_000, 250, 100, 5
TARGET_SECONDS = 2
RECIPE = {"arch": "linear", "shards": SHARDS, "slices": 5, "epochs": 1, "min_steps": 0}
# The seconds from the navigation until the element is painted. Polling would take CPU time itself.
PAINTED = """selector => new Promise(done => {
    const watcher = new MutationObserver(look);
    function look() {
        if (!document.querySelector(selector)) return;
        watcher.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000)));
    }
    watcher.observe(document, {subtree: true, childList: true, attributes: true});
    look();
    setTimeout(() => done(Infinity), 120_000);
})"""


class Visit(NamedTuple):
    drawn: float
    usable: float
    server_cpu: float
    page_cpu: float
    """Of the page's main thread, which is the one that a user waits for."""


def write_table(path: Path) -> Path:
    chance = random.Random(0)
    lines = ["clinic,patient,age,outcome"]
    for patient in range(SOURCES * RECORDS_EACH):
        age = chance.randrange(18, 90)
        lines.append(f"clinic-{patient % SOURCES:03},p{patient},{age},{'ab'[age > 60]}")
    path.write_text("\n".join(lines))
    return path


def cpu_seconds(tab: CDPSession) -> float:
    metrics = tab.send("Performance.getMetrics")["metrics"]
    return next(one["value"] for one in metrics if one["name"] == "ThreadTime")


def visit(browser: Browser, service: Service) -> Visit:
    with closing(browser.new_context(viewport={"width": 1440, "height": 900})) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.evaluate(PAINTED, "body")  # the tab is open, as a user's is
        tab = context.new_cdp_session(page)
        tab.send("Performance.enable")
        server = service.cpu_seconds()
        page.goto(f"{service.url}/#token={service.token}", wait_until="commit")
        drawn = page.evaluate(PAINTED, ".canvas[aria-busy=false] .box")
        # A locator would first compile Playwright's own script in the page, on the clock.
        page.evaluate("document.querySelector('[role=combobox]').focus()")
        page.keyboard.insert_text("clinic-512")
        page.keyboard.press("Enter")
        usable = page.evaluate(PAINTED, "[data-id^=version] .box[data-tone]")
        return Visit(drawn, usable, service.cpu_seconds() - server, cpu_seconds(tab))


def measure(place_by: str) -> bool:
    with TemporaryDirectory() as scratch, serving(Path(scratch) / "home") as service:
        with Client(service.url, service.token) as client:
            roles = {"target": "outcome", "subject_column": "patient", "source_column": "clinic"}
            client.add("clinics", write_table(Path(scratch) / "clinics.csv"), **roles)
            client.train("risk", device="cpu", place_by=place_by, **RECIPE)
            graph = client.lineage()
        with chromium() as browser:
            visits = [visit(browser, service) for _ in range(REPEATS)]
    median = Visit(*map(statistics.median, zip(*visits, strict=True)))
    shards = sum(node.kind == "shard" for node in graph.nodes)
    slowest = max(one.usable for one in visits)
    figures = median.drawn, median.usable, slowest, median.server_cpu, median.page_cpu
    times = " | ".join(f"{seconds:.2f} s" for seconds in figures)
    print(f"| {place_by} | {shards} | {len(graph.edges):,} | {times} |", flush=True)
    return median.usable <= TARGET_SECONDS


def main() -> None:
    print("| Placed by | Shards | Edges | Drawn | Usable | At worst | Server's CPU | Page's CPU |")
    print("| --- " * 8 + "|")
    placements = sys.argv[1:] or ("source", "subject")
    if missed := [place_by for place_by in placements if not measure(place_by)]:
        sys.exit(f"Over {TARGET_SECONDS} s when placed by {' and by '.join(missed)}.")


if __name__ == "__main__":
    main()
