"""Trying a model of images, and one of text."""

import pytest
from PIL import Image
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_an_image_is_shown_beside_its_class(tab, registry, tmp_path):
    for shade in range(0, 256, 16):
        folder = tmp_path / "tiles" / ("dark" if shade < 128 else "bright")
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (12, 8), shade).save(folder / f"{shade}.png")
    registry.add("tiles", tmp_path / "tiles")
    registry.train("shade", arch="linear")
    tab.go("/models/shade/1/predict")
    tab.drop(tmp_path / "tiles/bright/240.png")
    expect(tab.role("region", "The answer").get_by_role("heading")).to_have_text("bright")
    expect(tab.role("img", "240.png")).to_have_js_property("width", 12)
    assert tab.barriers() == []


def test_a_language_model_scores_a_text_continues_it_and_shows_its_canaries(
    tab, registry, tmp_path
):
    (file := tmp_path / "rhymes.txt").write_text("\n".join(f"{n} green bottles" for n in range(20)))
    registry.add("rhymes", file, kind="text", split="lines")
    registry.add_canaries("rhymes", format="code {digits:3}", repeats=[4])
    registry.train("bard", shards=1, slices=1, epochs=1, min_steps=0)
    registry.audit("bard", references=0)
    tab.go("/models/bard/1/predict")
    tab.field("text").fill("7 green")
    tab.press("Continue the text")
    expect(tab.role("region", "The answer")).to_contain_text("bard:1 says7 green")
    assert tab.barriers() == []
    tab.press("Predict")
    (expected,) = registry.predict("bard", [{"text": "7 green"}]).predictions
    tab.shows(f"Perplexity {expected.perplexity:.4g}")

    tab.go("/privacy/bard")
    expect(tab.role("row", "Added 4 times")).to_contain_text("bits")
    assert tab.barriers() == []
