"""`make snapshots`: takes what was added into the snapshots, unless anything was broken."""

import json
import sys
from pathlib import Path

from tests.contracts.breaks import breaks
from tests.contracts.surfaces import SURFACES

SNAPSHOTS = Path(__file__).parent / "snapshots"


def stored(name, folder=SNAPSHOTS):
    return json.loads((folder / f"{name}.json").read_text())


def as_text(value, depth=3):
    """A line for each route, shape or argument, so that a change reads well."""
    if not (depth and isinstance(value, dict) and value):
        return json.dumps(value, sort_keys=True)
    lines = (f"{json.dumps(key)}: {as_text(value[key], depth - 1)}" for key in sorted(value))
    return "{\n " + ",\n".join(lines).replace("\n", "\n ") + "\n}"


def refresh(folder=SNAPSHOTS, surfaces=SURFACES):
    """Gives the breaks. With any, nothing is written."""
    current = {name: describe() for name, describe in surfaces.items()}
    found = [fault for name in current for fault in breaks(stored(name, folder), current[name])]
    if not found:
        for name, surface in current.items():
            (folder / f"{name}.json").write_text(as_text(surface) + "\n")
    return found


if __name__ == "__main__":
    if found := refresh():
        sys.exit("\n".join(["These would break programs, so nothing was written:", *found]))
