from fastapi import APIRouter

from apple.api import tuning as api
from apple_server.tuning import service
from apple_server.web.access import Admin
from apple_server.web.dependencies import ContextDep, CrewDep, SettingsDep, StoreDep

router = APIRouter(prefix="/tuning", tags=["tuning"])


@router.post("")
def tune(body: api.Tune, context: ContextDep, caller: Admin) -> api.Tuning:
    """Measures this machine on made-up records, and keeps the result. It may take a minute."""
    return service.tune(context, caller, body)


@router.get("")
def get_tuning(settings: SettingsDep, store: StoreDep, crew: CrewDep, _: Admin) -> api.Tuning:
    return service.describe_tuning(settings, store, crew)
