from apple_server.tuning import service


def test_tune_keeps_what_it_measured_and_shows_it_again(apple, monkeypatch):
    monkeypatch.setattr(service, "PACE_SECONDS", 0.01)
    assert "has not been tuned" in apple("tune", "--show").out
    tuned = apple("tune", "--only", "workers", "--json").json
    assert (tuned["kernels"], tuned["workers"]["crowding"]["1"]) == (None, 1)
    assert apple("tune", "--show", "--json").json == tuned
    assert "work done" in apple("tune", "--show").out


def test_an_unknown_part_is_refused_with_those_that_there_are(apple):
    assert "'kernels', 'workers', 'forgets'" in apple("tune", "--only", "all", status=2).err
