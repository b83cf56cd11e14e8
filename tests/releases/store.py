"""Stores a registry of this release: `python -m tests.releases.store [NAME]`."""

import json
import socket
import sys
import tarfile
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from tests.releases import contents
from tests.releases.stored import FOLDER, answers, crew_beside
from tests.support.backups import PASSPHRASE
from tests.support.residue import places_of
from tests.support.sites import federation


def main(name=None):
    archive = FOLDER / f"{name or version('apple-registry')}.tar.xz"
    if archive.exists():
        sys.exit(f"{archive.name} is stored already, and never changes. Give another name.")
    with TemporaryDirectory() as temporary:
        folder, scratch = Path(temporary) / "release", Path(temporary) / "scratch"
        contents.write_surroundings(folder)
        with (
            mock.patch("apple_server.jobs.queue._host", return_value="elsewhere"),
            mock.patch("socket.gethostname", return_value="localhost"),
            crew_beside(folder) as crew,
            federation(crew, scratch) as registry,
        ):
            facts = _fill(registry, scratch, folder)
        registry.home.rename(folder / "home")
        (folder / "facts.json").write_text(json.dumps(facts, indent=1))
        for private in (temporary, str(FOLDER.parents[1]), sys.prefix, socket.gethostname()):
            # A shorter name would turn up in encrypted bytes by chance.
            if len(private) > 4 and (places := places_of(private, folder / "home")):
                sys.exit(f"Nothing was stored, since {private} is in {places}.")
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(folder.iterdir()):
                packed.add(path, path.name, filter=_anonymous)
    print(f"Stored {archive.name}: {archive.stat().st_size:,} bytes.")


def _fill(registry, scratch, folder):
    asked = contents.fill(registry, scratch, folder)
    models = {
        model: {
            "question": file,
            "answers": answers(registry, model, file and folder / file),
            "digest": registry.version(model).digest,
        }
        for model, file in asked.items()
    }
    facts = {
        "models": models,
        "token": registry.create_token("stored", "admin", "all").token,
        "key": registry.receipt_key().public_key,
        "receipt": registry.receipt(1).decode(),
        "passphrase": PASSPHRASE,
        "gone": contents.GONE,
        "planted": contents.PLANTED,
    }
    registry.backup(folder / "backup", PASSPHRASE)
    return facts


def _anonymous(member):
    if "__pycache__" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
