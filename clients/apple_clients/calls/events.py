"""Webhooks."""

from collections.abc import Iterator
from typing import Any

from apple.api.base import Page
from apple.api.events import CreatedWebhook, Delivery, NewWebhook, Webhook
from apple_clients.calls.jobs import JobCalls
from apple_clients.errors import checked
from apple_clients.routes import route


class EventCalls(JobCalls):
    def add_webhook(self, name: str, url: str, **options: Any) -> CreatedWebhook:
        """`options` are the other fields of `NewWebhook`."""
        body = checked(NewWebhook, name=name, url=url, **options)
        return self._api.call("POST", route("webhooks"), CreatedWebhook, body)

    def webhooks(self) -> Iterator[Webhook]:
        return self._api.items("GET", route("webhooks"), Page[Webhook])

    def remove_webhook(self, name: str) -> Webhook:
        return self._api.call("DELETE", route("webhooks", name), Webhook)

    def deliveries(self, name: str) -> Iterator[Delivery]:
        """Newest first."""
        return self._api.items("GET", route("webhooks", name, "deliveries"), Page[Delivery])
