"""Federated sites, as their registry shows them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from apple.api.base import Body, Name
from apple.value import Value


class NewSite(Value):
    name: Name
    """It is the name of its source too."""
    dataset: str | None = None
    """May be left out where there is only one."""
    label: Name | None = None
    """The security label. A new site is `internal` by default, and a known one keeps its own."""
    url: Annotated[str, Field(pattern=r"^https://[\w.:\[\]-]+/?$", max_length=300)] | None = None
    """Where the site reaches the port for sites. By default, at the host of this request."""


class SiteName(Value):
    """Sent as a body, like the name of any source."""

    name: Name
    dataset: str | None = None


class Site(Body):
    name: str
    dataset: str
    label: str
    status: Literal["invited", "online", "offline", "revoked"]
    records: int
    round: int | None = None
    """The latest round, from 0, of the cohort that it last trained with."""
    open_erasures: list[int]
    """Those that it has yet to acknowledge."""
    public_key: str | None
    """The one that signs its acknowledgements."""
    since: datetime
    """When it came to that status."""


class Invitation(Body):
    site: Site
    code: str
    """It works once, and is not shown again."""
    url: str
    expires_at: datetime
    notes: list[str]
