"""This machine's file in the home. Machines that share a home each have their own."""

import hashlib
import logging
import secrets
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from apple.api.tuning import Tuning
from apple_kernels.machine import cards, cores, processor
from apple_server.settings import Settings
from apple_server.storage.files import write_durably

FOLDER = "tuning"

log = logging.getLogger(__name__)


@cache
def machine() -> str:
    """Not its name, which a container changes at each start."""
    return ", ".join([f"{cores()} cores of {processor()}", *cards()])


def path_in(home: Path) -> Path:
    return home / FOLDER / f"{hashlib.sha256(machine().encode()).hexdigest()[:16]}.json"


def read_tuning(home: Path) -> Tuning:
    """No forget may fail for the sake of its speed, so a damaged file counts as none."""
    try:
        return Tuning.model_validate_json(path_in(home).read_bytes())
    except FileNotFoundError:
        return Tuning(machine=machine())
    except (OSError, ValidationError):
        note = f"{path_in(home)} cannot be read, so the defaults hold. Run `apple tune` again."
        log.warning(note)
        return Tuning(machine=machine(), notes=[note])


def keep_tuning(home: Path, tuning: Tuning) -> None:
    path = path_in(home)
    draft = path.with_suffix(f".{secrets.token_hex(4)}")
    write_durably(draft, tuning.model_dump_json(indent=2, exclude={"notes"}).encode())
    draft.replace(path)


def worker_count(settings: Settings) -> int:
    if "workers" in settings.model_fields_set:
        return settings.workers
    measured = read_tuning(settings.home).workers
    return (measured and measured.count) or settings.workers
