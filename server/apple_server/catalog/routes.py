from fastapi import APIRouter
from sqlmodel import col

from apple.api import catalog as api
from apple.api import models
from apple.api.base import Page
from apple_server.catalog import notes, search
from apple_server.catalog.cards import card
from apple_server.catalog.diffs import diff
from apple_server.catalog.garbage import collect
from apple_server.models.service import describe_model, find_model
from apple_server.models.versions import find_version
from apple_server.models.views import describe_version, describe_versions
from apple_server.storage.tables import Model, Version
from apple_server.web.access import Admin, Anyone, Trainer
from apple_server.web.dependencies import StoreDep
from apple_server.web.paging import Paging

router = APIRouter(tags=["catalog"])


@router.patch("/models/{model}")
def change_model(
    model: str, body: api.ModelChange, store: StoreDep, caller: Trainer
) -> models.Model:
    with store.db.write() as session:
        notes.change_model(session, caller, found := find_model(session, model), body)
        return describe_model(session, found)


@router.patch("/models/{model}/versions/{version}")
def change_version(
    model: str, version: str, body: api.VersionChange, store: StoreDep, caller: Trainer
) -> models.Version:
    with store.db.write() as session:
        owner = find_model(session, model)
        found = find_version(session, owner, version)
        notes.change_version(session, caller, owner, found, body)
        return describe_version(caller, session, found)


@router.post("/models/search")
def search_models(body: api.ModelSearch, store: StoreDep, paging: Paging) -> Page[models.Model]:
    with store.db.read() as session:
        return paging.page(session, search.models(session, body), col(Model.id), describe_model)


@router.post("/versions/search")
def search_versions(
    body: api.VersionSearch, store: StoreDep, paging: Paging, caller: Anyone
) -> Page[models.Version]:
    """Across models, newest first."""
    with store.db.read() as session:
        found = search.version_ids(session, body)
        ids, cursor = paging.rows(session, found, col(Version.id), newest_first=True)
        return Page(items=describe_versions(caller, session, ids), next_cursor=cursor)


@router.get("/models/{model}/history")
def model_history(model: str, store: StoreDep, paging: Paging) -> Page[api.AliasChange]:
    """The changes of all its aliases, newest first."""
    with store.db.read() as session:
        return search.history(session, paging, find_model(session, model), None)


@router.get("/models/{model}/aliases/{alias}/history")
def alias_history(model: str, alias: str, store: StoreDep, paging: Paging) -> Page[api.AliasChange]:
    with store.db.read() as session:
        return search.history(session, paging, find_model(session, model), alias)


@router.get("/models/{model}/versions/{version}/diff")
def diff_versions(
    model: str,
    version: str,
    base: str,
    store: StoreDep,
    caller: Anyone,
    base_model: str | None = None,
) -> api.Diff:
    """From the version `base`, of this model or of `base_model`, to this one."""
    with store.db.read() as session:
        before = find_version(session, find_model(session, base_model or model), base)
        after = find_version(session, find_model(session, model), version)
        return diff(session, caller, before, after)


@router.get("/models/{model}/versions/{version}/card")
def get_card(model: str, version: str, store: StoreDep, caller: Anyone) -> api.Card:
    with store.db.read() as session:
        owner = find_model(session, model)
        return card(session, caller, owner, find_version(session, owner, version))


@router.post("/gc")
def collect_garbage(body: api.Collect, store: StoreDep, caller: Admin) -> api.Collected:
    """Destroys the stages and slices that no ready version uses, and old versions on request."""
    return collect(store, caller.name, body)
