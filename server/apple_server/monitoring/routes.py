from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from apple_server.monitoring.state import RegistryState
from apple_server.web.dependencies import StoreDep

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request, store: StoreDep) -> Response:
    """For Prometheus. They hold no name and no count of records, and so need no token."""
    collectors = CollectorRegistry()
    for one in (request.app.state.traffic, RegistryState(store), ProcessCollector(registry=None)):
        collectors.register(one)
    return Response(generate_latest(collectors), media_type=CONTENT_TYPE_PLAIN_0_0_4)
