"""Counting, timing and logging each request, by its route's template and never by its path."""

import logging
import time
from collections.abc import Iterator
from functools import cache
from http import HTTPMethod

from fastapi.routing import iter_route_contexts
from prometheus_client import Counter, Gauge, Histogram, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from apple_server.monitoring.logs import FIELDS
from apple_server.web.problems import ERROR, respond

OTHER = "other"
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)

_METHODS = frozenset(HTTPMethod.__members__)

log = logging.getLogger(__name__)


class Traffic:
    """That of one process."""

    def __init__(self) -> None:
        self.under_way = 0
        route = ("method", "route")
        self._answered = Counter(
            "apple_http_requests", "Requests answered.", (*route, "status"), registry=None
        )
        self._seconds = Histogram(
            "apple_http_request_duration_seconds",
            "From a request's headers to the end of its answer.",
            route,
            registry=None,
            buckets=SECONDS,
        )
        self._open = Gauge("apple_http_requests_in_progress", "Requests under way.", registry=None)
        self._open.set_function(lambda: self.under_way)
        # Looking a series up by its labels costs more than counting in it.
        self._counter, self._histogram = cache(self._answered.labels), cache(self._seconds.labels)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._counter(method, route, status).inc()
        self._histogram(method, route).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        for own in (self._answered, self._seconds, self._open):
            for metric in own.collect():
                metric.samples = [one for one in metric.samples if "_created" not in one.name]
                yield metric


class Observed:
    def __init__(self, app: ASGIApp, traffic: Traffic) -> None:
        self.app, self._traffic = app, traffic
        self._templates: dict[int, str] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status, is_foreseen = time.perf_counter(), 0, True

        async def answer(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        self._traffic.under_way += 1
        try:
            await self.app(scope, receive, answer)
        except Exception as error:
            scope[ERROR], is_foreseen = error, False
            if status:  # only a broken connection can tell the client now
                status = 500
                raise
            await respond(error)(scope, receive, answer)
        finally:
            self._traffic.under_way -= 1
            method = scope["method"] if scope["method"] in _METHODS else OTHER
            seen = method, self._template(scope), status, time.perf_counter() - started
            self._traffic.count(*seen)
            # A command on a folder has no log, and shows a foreseen error itself.
            if log.hasHandlers() or not is_foreseen:
                _log(*seen, scope.get(ERROR))
        return None

    def _template(self, scope: Scope) -> str:
        """A route does not know the prefix under which it was included."""
        if not self._templates:
            routes = iter_route_contexts(scope["app"].routes)
            self._templates = {
                id(one.endpoint): one.path for one in routes if one.endpoint and one.path
            }
        return self._templates.get(id(scope.get("endpoint")), OTHER)


def _log(method: str, route: str, status: int, seconds: float, error: Exception | None) -> None:
    # A 503 is no fault: it is how a model answers while a forget has left it nothing clean.
    is_fault = status >= 500 and status != 503
    if log.isEnabledFor(level := logging.ERROR if is_fault else logging.INFO):
        fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
        log.log(level, "Request", exc_info=error if is_fault else None, extra={FIELDS: fields})
