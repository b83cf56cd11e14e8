"""The registry's settings, each read from an environment variable that starts with APPLE_."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from apple.errors import AppleError
from apple.limits import limits
from apple_kernels.machine import cores
from apple_server.monitoring.logs import Level


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="APPLE_", env_ignore_empty=True)

    home: Path = Path("~/.apple")
    keys: Path = Path("keys")
    """The key store's folder. A relative path starts at the home."""
    journal: Path = Path("journal")
    """The journal's file, which belongs on another disk. A relative path starts at the home."""
    database_url: SecretStr | None = None
    """PostgreSQL's, in place of SQLite in the home."""
    blob_url: SecretStr | None = None
    """A bucket's, in place of the folder in the home."""
    jobs: bool = True
    """Whether this process takes jobs. Those that need its line to the sites, it always takes."""
    workers: PositiveInt = Field(default_factory=cores)
    """How many shards train at once on the CPU."""
    ray_address: str | None = Field(default=None, pattern=r"^[\w.:\[\]-]+:\d{1,5}$")
    """The head of a Ray cluster, as HOST:PORT. Its nodes train in place of this machine."""
    resident_mb: int = Field(default=1024, ge=0)
    """How much a process may keep between requests: checkpoints, or in a worker rows."""
    lease_seconds: PositiveFloat = 15
    """How long a job may be silent before another process takes it over."""
    hold_seconds: float = Field(default=5, ge=0)
    """How long a prediction waits for a model that has nothing clean left."""
    log_level: Level = "warning"
    """At `info`, each request is a line of the log."""
    site_port: int | None = Field(default=None, ge=0, le=65_535)
    """Where sites connect. By default the one of last time, else 9092; 0 for any that is free."""
    site_url: str | None = Field(default=None, pattern=r"^https://[\w.:\[\]-]+/?$")
    """How sites reach that port, if not at the host by which the inviter reaches the API."""
    site_wait_seconds: float = Field(default=60, ge=0)
    """How long a round waits for a site that is offline, or keeps failing."""
    site_round_seconds: PositiveFloat = 3600
    """How long a site's turn may take."""

    @property
    def shared(self) -> Path:
        """A folder that every process of the registry has, on whichever machine."""
        return self.keys if self.database_url else self.home


def load_settings(home: Path | None = None) -> Settings:
    """With absolute paths. Another home than APPLE_HOME does not get that one's stores."""
    try:
        settings = Settings()
    except ValidationError as error:
        faults = (f"APPLE_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise AppleError("\n".join(faults)) from None
    limits()  # so that one which is set wrongly stops the start, and not a request
    usual = settings.home.expanduser().resolve()
    settings.home = home.expanduser().resolve() if home else usual
    if settings.home != usual:
        settings.database_url = settings.blob_url = None
    for store in ("keys", "journal"):
        own = settings.home == usual
        path = getattr(settings, store) if own else Settings.model_fields[store].default
        setattr(settings, store, (settings.home / path.expanduser()).resolve())
    return settings
