import io

import pytest

from tests.support.backups import PASSPHRASE, quick_backups


@pytest.fixture(autouse=True)
def quick(crew, monkeypatch):
    for name in ("APPLE_BACKUP_PASSPHRASE", "APPLE_JOURNAL"):
        monkeypatch.delenv(name, raising=False)
    with quick_backups(crew):
        yield


def test_a_backup_is_made_listed_restored_and_struck_off(apple, server, client, added, tmp_path):
    assert "APPLE_BACKUP_PASSPHRASE" in apple("backup", "-o", "monday", status=1).err
    (tmp_path / "phrase").write_text(f"{PASSPHRASE}\r\n", "utf-8")
    phrase = ("--passphrase-file", "phrase")
    assert apple("backup", "-o", "monday", *phrase, "--json").json["name"] == "monday"
    client.forget("visits", subjects=["007"])

    assert "--without-journal" in apple("restore", "monday", *phrase, status=1).err
    restored = apple("restore", "monday", *phrase, "--journal", server.home / "journal")
    assert "with 1 erasure" in restored.out

    apple("backups", "--destroyed", 1)
    assert apple("backups", "--json").json["items"][0]["destroyed_at"]
    assert "monday" in apple("backups").out


def test_a_typed_passphrase_is_asked_twice_and_is_the_same_as_a_set_one(apple, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    typed = ["a slip of the hand", PASSPHRASE, PASSPHRASE, PASSPHRASE]
    with monkeypatch.context() as patch:
        patch.setattr(io, "StringIO", Terminal)
        patch.setattr("click.termui.hidden_prompt_func", lambda _: typed.pop(0))
        apple("backup", "-o", "monday")
    assert not typed
    monkeypatch.setenv("APPLE_BACKUP_PASSPHRASE", PASSPHRASE.replace("ö", "o\u0308"))
    assert "repeat every forget" in apple("restore", "monday", "--without-journal").out
