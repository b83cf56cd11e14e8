from fastapi import APIRouter

from apple.api import tuning as api
from apple_server.tuning import service
from apple_server.web.access import Admin
from apple_server.web.dependencies import CrewDep, SettingsDep, StoreDep

router = APIRouter(prefix="/tuning", tags=["tuning"])


@router.post("")
def tune(
    body: api.Tune, settings: SettingsDep, store: StoreDep, crew: CrewDep, caller: Admin
) -> api.Tuning:
    """Measures this machine on made-up records, and keeps the result. It may take a minute."""
    return service.tune(settings, store, crew, caller, body)


@router.get("")
def get_tuning(settings: SettingsDep, store: StoreDep, crew: CrewDep, _: Admin) -> api.Tuning:
    return service.describe_tuning(settings, store, crew)
