"""The FastAPI application."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from pydantic.json_schema import models_json_schema

from apple.api.base import Problem
from apple.limits import limits
from apple_server.audits.routes import router as audits
from apple_server.backups.routes import router as backups
from apple_server.catalog.routes import router as catalog
from apple_server.dashboard.routes import router as dashboard
from apple_server.datasets.routes import router as datasets
from apple_server.erasures.routes import router as erasures
from apple_server.events.routes import router as events
from apple_server.exports.routes import router as exports
from apple_server.intake.routes import router as intake
from apple_server.jobs.routes import router as jobs
from apple_server.lineage.routes import router as lineage
from apple_server.models.routes import router as models
from apple_server.monitoring.requests import Observed, Traffic
from apple_server.monitoring.routes import router as monitoring
from apple_server.predictions.routes import router as predictions
from apple_server.privacy.routes import router as privacy
from apple_server.receipts.routes import router as receipts
from apple_server.segments.routes import router as segments
from apple_server.sites.routes import router as sites
from apple_server.students.routes import router as students
from apple_server.tokens.routes import router as tokens
from apple_server.tuning.routes import router as tuning
from apple_server.web import problems
from apple_server.web.access import authenticate
from apple_server.web.dependencies import Context
from apple_server.web.idempotency import Idempotency
from apple_server.web.rates import Rates
from apple_server.web.sizes import Sizes
from apple_server.web.turns import Turns
from apple_server.web.uploads import DESCRIBED

FEATURES = (
    datasets,
    intake,
    sites,
    models,
    predictions,
    exports,
    students,
    segments,
    catalog,
    privacy,
    audits,
    erasures,
    receipts,
    lineage,
    jobs,
    events,
    backups,
    tokens,
    tuning,
)

public = APIRouter()


@public.get("/healthz", tags=["service"])
async def health() -> dict[str, str]:
    return {"status": "ok"}


@public.get("/limits", tags=["service"])
async def get_limits() -> dict[str, int]:
    """What this registry takes at once. Each is set by APPLE_MAX_ and its name."""
    return dict(limits())


class Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        _, shapes = models_json_schema(
            [(shape, "validation") for shape in sorted(DESCRIBED, key=repr)],
            ref_template="#/components/schemas/{model}",
        )
        document["components"]["schemas"] = shapes["$defs"] | document["components"]["schemas"]
        return document


def create_app(context: Context) -> FastAPI:
    app = Service(
        title="APPLE",
        summary="A model registry that can take data back out of a model.",
        version=version("apple-registry"),
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    app.state.rates = Rates(limits())
    app.state.turns = Turns()
    app.add_middleware(Idempotency)
    app.add_middleware(Sizes)
    app.state.traffic = Traffic()
    app.add_middleware(Observed, app.state.traffic)
    problems.install(app)
    app.include_router(public)
    app.include_router(dashboard)
    app.include_router(monitoring)
    refusal = {"model": Problem, "description": "A problem document"}
    for feature in FEATURES:
        app.include_router(
            feature,
            prefix="/v1",
            dependencies=[Depends(authenticate)],
            responses={"default": refusal},
        )
    return app
