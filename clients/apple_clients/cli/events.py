"""apple webhook add, list, deliveries and remove"""

from collections.abc import Callable
from typing import Annotated, get_args

from typer import Argument, Option

from apple.api.events import EventFormat, EventType
from apple_clients.cli.arguments import given
from apple_clients.cli.output import count, say, show, show_list, table, wants_json
from apple_clients.client import Client

WebhookName = Annotated[str, Argument(help="The webhook's name.")]
_TYPES = ", ".join(get_args(EventType))


def add(
    name: WebhookName,
    url: Annotated[str, Argument(help="The http or https address to post to.")],
    format: Annotated[EventFormat, Option(help="The form of the events.")] = "apple",
    events: Annotated[
        list[str] | None, Option("--event", metavar="TYPE", help=f"Default: all of {_TYPES}.")
    ] = None,
    namespace: Annotated[
        str | None, Option(metavar="NAME", help="For OpenLineage. Default: apple.")
    ] = None,
    bearer: Annotated[
        str | None,
        Option(metavar="TOKEN", envvar="APPLE_WEBHOOK_BEARER", help="If the address needs one."),
    ] = None,
) -> None:
    """Send events to an address from now on, and print the secret that signs them once."""
    options = given(format=format, events=events, namespace=namespace, bearer=bearer)
    with Client() as client:
        webhook = client.add_webhook(name, url, **options)
    if not wants_json():
        # On stderr, so that `$(apple webhook add ...)` is the secret alone.
        say([f"The secret of the webhook {webhook.name}. It is not shown again:"], stderr=True)
    show(webhook, [webhook.secret])


def list_() -> None:
    """List the webhooks, with what each is waiting for."""
    with Client() as client:
        found = list(client.webhooks())
    rows = [(w.name, w.url, w.format, w.waiting, w.next_attempt_at, w.error) for w in found]
    listing = table(["webhook", "address", "format", "waiting", "next attempt", "error"], rows)
    show_list(found, listing, "No webhooks. `apple webhook add` makes one.")


def deliveries(name: WebhookName) -> None:
    """List a webhook's deliveries, newest first."""
    with Client() as client:
        found = list(client.deliveries(name))
    rows = [
        (d.entry, d.type, "yes" if d.delivered else "no", d.attempts, d.attempted_at, d.error)
        for d in found
    ]
    listing = table(["entry", "event", "delivered", "attempts", "last attempt", "last error"], rows)
    show_list(found, listing, f"Nothing has been sent to {name} yet.")


def remove(name: WebhookName) -> None:
    """Remove a webhook."""
    with Client() as client:
        webhook = client.remove_webhook(name)
    dropped = f", with {count(webhook.waiting, 'event')} undelivered" if webhook.waiting else ""
    show(webhook, [f"Removed the webhook {webhook.name}{dropped}."])


COMMANDS: dict[str, Callable[..., None]] = {
    "webhook add": add,
    "webhook list": list_,
    "webhook deliveries": deliveries,
    "webhook remove": remove,
}
