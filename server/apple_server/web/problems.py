"""The one place where an error becomes a response, as an RFC 9457 problem document."""

import re
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from apple.api.base import Problem
from apple.errors import AppleError, LimitError
from apple_server.errors import RefusalError, is_disk_full
from apple_server.workers.pool import WorkerLostError

ERROR = "apple.error"
"""Where a request's scope holds the error that it was answered with."""
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


def install(app: FastAPI) -> None:
    foreseen = AppleError, RequestValidationError, HTTPException, ClientDisconnect, WorkerLostError
    for kind in (*foreseen, UnicodeEncodeError, OSError, OperationalError, Exception):
        app.add_exception_handler(kind, _handle)


def respond(error: Exception) -> Response:
    problem = _problem(error)
    headers = error.headers if isinstance(error, HTTPException) else HEADERS.get(problem.status)
    return Response(
        problem.model_dump_json(), problem.status, headers, media_type="application/problem+json"
    )


async def _handle(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and isinstance(error.__cause__, LimitError):
        error = error.__cause__  # FastAPI wraps whatever is raised while it reads a body
    request.scope[ERROR] = error
    return respond(error)


def _problem(error: Exception) -> Problem:
    match error:
        case RefusalError():
            extra = {"successor": error.successor, "job": error.job}
            return _document(error.status, _kind(error), str(error), **extra)
        case LimitError():
            return _document(413, _kind(error), str(error))
        case AppleError():
            return _document(422, _kind(error), str(error))
        case RequestValidationError():
            return _document(422, "invalid", "\n".join(map(_complaint, error.errors())))
        case UnicodeEncodeError():
            return _document(422, "invalid", "The request holds text that is not valid Unicode.")
        case HTTPException():
            return _document(error.status_code, "http", f"{error.detail}. /docs lists the routes.")
        case ClientDisconnect():
            return _document(400, "http", "The request was cut off before its end.")
        case WorkerLostError():
            detail = "The worker process died, and nothing was changed. Send the request again."
            return _document(503, "unavailable", detail)
        case OSError(strerror=str(cause)) | OperationalError(orig=cause):
            detail = f"The registry's storage failed: {cause}. Mend that, and send it again."
            return _document(507 if is_disk_full(error) else 500, "store", detail)
    return _document(500, "fault", "This is a fault in APPLE. The server's log has the details.")


def _document(status: int, kind: str, detail: str, **extra: Any) -> Problem:
    title = HTTPStatus(status).phrase
    detail = detail.encode(errors="replace").decode()
    return Problem(type=f"urn:apple:{kind}", title=title, status=status, detail=detail, **extra)


def _kind(error: Exception) -> str:
    """`NotFoundError` is `not-found`."""
    return "-".join(re.findall("[A-Z][a-z]*", type(error).__name__)[:-1]).lower()


def _complaint(error: dict[str, Any]) -> str:
    place = ".".join(str(part) for part in error["loc"] if part not in ("body", "path", "query"))
    message = str(error["msg"]).removeprefix("Value error, ")
    return f"{place}: {message}" if place else message[:1].upper() + message[1:]
