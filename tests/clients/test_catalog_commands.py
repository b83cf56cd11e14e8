def test_the_everyday_commands_of_the_registry(apple, client, trained, tmp_path):
    client.train("risk", device="cpu", seed=1)
    apple("describe", "risk", "--description", "Readmission", "--tag", "url=a=b", "--tag", "new")
    assert apple("describe", "risk", "--json").json["tags"] == {"new": "", "url": "a=b"}
    assert "new" not in apple("describe", "risk", "--untag", "new", "--alert-margin", "0.1").out
    apple("describe", "risk:1", "--tag", "baseline")
    assert "on a model" in apple("describe", "risk:1", "--alert-margin", "1", status=2).err

    assert "url=a=b" in apple("search", "readmission").out
    assert "risk:1" in apple("search", "--versions", "--tag", "baseline").out
    assert "No version" in apple("search", "--status", "revoked").out

    assert "is protected" in apple("alias", "risk", "live", "--protect", "--reason", "Signed").out
    assert "live=2 (protected)" in apple("models").out
    assert "Signed" in apple("history", "risk", "live").out
    assert "seed" in apple("diff", "risk:1", "risk@live").out

    apple("card", "risk", "-o", "card.md")
    assert apple("card", "risk").out == (tmp_path / "card.md").read_text()

    assert "Would collect risk:1." in apple("gc", "--keep-last", "1", "--dry-run").out
    assert apple("gc", "--older-than", "0", "--json").json["versions"] == ["risk:1"]
    assert "collected" in apple("versions", "risk").out
