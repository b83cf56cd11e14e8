import json
from xml.etree import ElementTree

import pytest

from apple_clients.cli.plots import Dot, Scatter


@pytest.fixture
def scored(client, visits, added, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text(visits.read_text().replace("\nv", "\nw"))
    client.add("visits", other)
    client.add("visits", visits, source="held-out", evaluation=True)
    client.train("risk", device="cpu", arch="mlp", hidden=[8], shards=2, slices=2, epochs=2)


def test_impact_plan_and_reshape(apple, scored, tmp_path):
    assert "log loss rises by" in (shown := apple("impact", "risk").out)
    assert "other.csv" in shown

    points = apple("plan", "risk", "--shards", "1,each", "--slices", "1", "--json").json["points"]
    assert [point["shards"] for point in points] == [2, 1, "each"]
    shown = apple("plan", "risk", "--shards", "1", "--slices", "1", "-o", "plan.svg").out
    assert "seconds to forget one record" in shown
    circles = ElementTree.parse(tmp_path / "plan.svg").findall("{*}circle")
    assert len(circles) == 2
    assert "--shards" in apple("plan", "risk", "--shards", "few", status=2).err

    shown = apple("reshape", "risk", "--at-risk", "other.csv", "-o", "recipe.json").out
    assert "apple train risk --recipe recipe.json" in shown
    assert json.loads((tmp_path / "recipe.json").read_text())["own_shards"] == ["other.csv"]
    assert apple("train", "risk", "--recipe", "recipe.json", "--json").json["version"] == 2
    assert "other.csv" not in apple("models", "--json").out

    applied = apple("reshape", "risk", "--at-risk", "visits.csv", "--apply", "--json").json
    assert applied["version"] == 3


def test_a_plot_puts_each_dot_in_its_place_and_hides_none():
    spots = {"a": (0.01, 0.5), "b": (1, 0.9), "c": (0.1, 0.7), "d": (0.1, 0.7)}
    dots = [Dot(x, y, mark, mark, False) for mark, (x, y) in spots.items()]
    _, *lines = Scatter(dots, "x", "y").lines()
    found = {m: (line.index(m), -row) for row, line in enumerate(lines) for m in spots if m in line}
    assert found["c"] == tuple(sum(ends) / 2 for ends in zip(found["a"], found["b"], strict=True))
    assert found["a"] < found["c"] < found["d"] < found["b"]
    assert found["a"][1] < found["b"][1]
    assert any("a" in line for line in Scatter(dots[:1], "x", "y").lines())
