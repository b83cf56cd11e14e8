"""The registry's settings, each read from an environment variable that starts with APPLE_."""

import os
from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="APPLE_", env_ignore_empty=True)

    home: Path = Path("~/.apple")
    keys: Path | None = None
    """The key store's folder, by default `keys` in the home."""
    workers: PositiveInt = Field(default_factory=_cores)
    """How many shards train at once on the CPU."""
    lease_seconds: PositiveFloat = 15
    """How long a job may be silent before another process takes it over."""
    hold_seconds: float = Field(default=5, ge=0)
    """How long a prediction waits for a model that has nothing clean left."""
