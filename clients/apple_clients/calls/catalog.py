"""Tags, search, alias history, diffs, cards and garbage collection."""

from collections.abc import Iterator, Mapping

from apple.api import catalog as api
from apple.api.base import Page
from apple.api.models import Model, Status, Version
from apple_clients.calls.jobs import JobCalls
from apple_clients.errors import checked
from apple_clients.routes import Ref, route, version_route

Tags = Mapping[str, str | None]


class CatalogCalls(JobCalls):
    def change_model(
        self,
        name: str,
        *,
        description: str | None = None,
        tags: Tags | None = None,
        alert_margin: float | None = None,
    ) -> Model:
        """What is left out stays as it is. A tag whose value is None is removed."""
        body = checked(
            api.ModelChange, description=description, tags=tags or {}, alert_margin=alert_margin
        )
        return self._api.call("PATCH", route("models", name), Model, body)

    def change_version(
        self, ref: str, *, description: str | None = None, tags: Tags | None = None
    ) -> Version:
        body = checked(api.VersionChange, description=description, tags=tags or {})
        return self._api.call("PATCH", version_route(ref), Version, body)

    def search_models(
        self, text: str = "", *, tags: Tags | None = None, dataset: str | None = None
    ) -> Iterator[Model]:
        """A tag whose value is None matches any value."""
        body = checked(api.ModelSearch, text=text, tags=tags or {}, dataset=dataset)
        return self._api.items("POST", route("models", "search"), Page[Model], body)

    def search_versions(
        self,
        text: str = "",
        *,
        tags: Tags | None = None,
        dataset: str | None = None,
        model: str | None = None,
        status: Status | None = None,
    ) -> Iterator[Version]:
        """Across models, newest first."""
        among = {"dataset": dataset, "model": model, "status": status}
        body = checked(api.VersionSearch, text=text, tags=tags or {}, **among)
        return self._api.items("POST", route("versions", "search"), Page[Version], body)

    def alias_history(self, model: str, alias: str | None = None) -> Iterator[api.AliasChange]:
        """Of one alias or of all, newest first."""
        own = () if alias is None else ("aliases", alias)
        path = route("models", model, *own, "history")
        return self._api.items("GET", path, Page[api.AliasChange])

    def diff(self, before: str, after: str) -> api.Diff:
        base, path = Ref.parse(before), version_route(after, "diff")
        return self._api.call("GET", path, api.Diff, base=base.version, base_model=base.model)

    def card(self, ref: str) -> api.Card:
        return self._api.call("GET", version_route(ref, "card"), api.Card)

    def gc(
        self,
        *,
        keep_last: int | None = None,
        older_than_days: float | None = None,
        model: str | None = None,
        dry_run: bool = False,
    ) -> api.Collected:
        """Frees what no ready version uses, and with either limit old versions with no alias."""
        limits = {"keep_last": keep_last, "older_than_days": older_than_days}
        body = checked(api.Collect, model=model, dry_run=dry_run, **limits)
        return self._api.call("POST", route("gc"), api.Collected, body)
