"""A receipt as a page to read and to print."""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from apple.api.receipts import PublicKey

if TYPE_CHECKING:
    from jinja2 import Template


def page_of(envelope: str, key: PublicKey) -> str:
    """From the signed text alone, so that the page can say nothing that the signature does not."""
    from apple.proof.envelopes import verify_receipt

    return _template().render(**dict(verify_receipt(envelope, key.public_key)))


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("apple_server.receipts", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"time": _time, "count": "{:,}".format}
    return environment.get_template("receipt.html")


def _time(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else ""
