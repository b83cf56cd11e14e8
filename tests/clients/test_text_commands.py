"""Text, from the command line."""

from pathlib import Path


def test_from_a_file_of_text_to_a_sample(apple):
    Path("play.txt").write_text("ROMEO:\nAy me.\n\nNURSE:\nMadam!\n")
    split = ("play.txt", "--split", "paragraphs")
    assert "Added 2 records" in apple("add", "play", *split, "--kind", "text").out
    assert "documents" in apple("schema", "play").out
    assert "ROMEO: Ay me." in apple("records", "play").out
    apple("train", "bard", "--hidden", 8, "--shards", 1, "--slices", 1, "--epochs", 1)
    assert "bits per character" in apple("evaluate", "bard", *split).out
    header, first, _ = apple("predict", "bard", *split, "-o", "-").out.splitlines()
    assert (header, first.split(",")[0]) == ("id,perplexity,version", "play.txt:1")

    asked = ("sample", "bard", "--prompt", "ROMEO:", "--length", 20)
    written = apple(*asked)
    assert written.out.startswith("ROMEO:")
    assert apple(*asked, *written.err.split()[:2]).out == written.out
    assert len(apple(*asked, "--json").json["text"]) == 20
    assert "temperature" in apple(*asked, "--temperature", -1, status=1).err


def test_a_classifier_says_that_it_writes_no_text(apple, trained):
    assert "trained to classify, so it writes no text" in apple("sample", "risk", status=1).err
