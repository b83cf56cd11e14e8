"""The README's picture: the dry run of a forget on the demo's hospitals.

Usage: python -m benchmarks.screenshot
"""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from apple_clients import Client, launcher
from apple_clients.demo import hospitals, story
from benchmarks.browser import chromium

PICTURE = Path(__file__).parents[1] / "docs" / "dashboard.png"
SCREEN = {"width": 1540, "height": 780}


def furnish(registry: Client, folder: Path) -> None:
    for file in hospitals.write_files(folder / "rows"):
        label = "restricted" if file.stem == "budapest" else "internal"
        registry.add(story.DATASET, file, schema=hospitals.SCHEMA, source=file.stem, label=label)
    registry.train(story.MODEL, story.DATASET, "cpu", **story.CENTRAL)
    registry.train("baseline", story.DATASET, "cpu", arch="trees", shards=2, place_by="source")
    registry.export(story.MODEL, folder / "heart.onnx")


def capture(link: str) -> bytes:
    with chromium() as browser:
        page = browser.new_page(viewport=SCREEN, device_scale_factor=1.5)
        page.set_default_timeout(120_000)
        page.goto(link)
        page.get_by_role("link", name="Forget").click()
        page.get_by_label("Subject").last.fill(story.PATIENT)
        page.get_by_role("button", name="Look up").click()
        page.wait_for_selector(".box[data-tone=bad]")
        page.wait_for_load_state("networkidle")
        return page.screenshot()


def main() -> None:
    with (
        TemporaryDirectory() as scratch,
        launcher.embedded(Path(scratch) / "home") as server,
        Client(server.url, server.token) as registry,
    ):
        furnish(registry, Path(scratch))
        server.token = registry.create_token("privacy-office", "eraser").token
        picture = Image.open(io.BytesIO(capture(server.dashboard))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(
        PICTURE, optimize=True
    )
    print(f"{PICTURE}: {PICTURE.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
