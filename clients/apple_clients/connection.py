"""HTTP to one registry: typed bodies in, typed bodies or clear errors out."""

import os
import ssl
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx
from pydantic import BaseModel, RootModel, ValidationError

from apple.api.base import Page, Problem
from apple.errors import AppleError
from apple.limits import MIB, TOO_LARGE, Limits
from apple_clients.errors import ApiError, Shape, Unreachable, problem
from apple_clients.files import StrPath, Upload, uploads
from apple_clients.pacing import retry_after

LARGEST_PAGE = 1000
PATIENCE_SECONDS = 60
"""How long a request that is answered 429 goes on being sent again."""
ASK_FIRST_BYTES = 32 * MIB
"""For a larger upload the registry is asked for its limit, rather than sent that much in vain."""

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Reading a large upload takes as long as it takes: only connecting has a deadline.
_TIMEOUT = httpx.Timeout(None, connect=10)
# Shorter than servers and proxies wait, so that no request sets out on a closing connection.
_LIMITS = httpx.Limits(keepalive_expiry=2)


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        address = _address(url)
        # Safe to show: without a password that the URL may hold.
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._http = httpx.Client(
            base_url=address,
            headers=_authorization(token),
            timeout=_TIMEOUT,
            limits=_LIMITS,
            verify=_trust(address),
            # A proxy from the environment could not reach this machine, and would see the token.
            trust_env=address.host not in _LOOPBACK,
        )

    def close(self) -> None:
        self._http.close()

    def call(
        self,
        method: str,
        path: str,
        gives: type[Shape],
        body: BaseModel | None = None,
        **query: Any,
    ) -> Shape:
        return self._fetch(method, path, gives, **_request(body, query))

    def items(
        self,
        method: str,
        path: str,
        gives: type[Page[Shape]],
        body: BaseModel | None = None,
        **query: Any,
    ) -> Iterator[Shape]:
        cursor = None
        while True:
            page = self.call(method, path, gives, body, limit=LARGEST_PAGE, cursor=cursor, **query)
            yield from page.items
            if (cursor := page.next_cursor) is None:
                return

    def upload(
        self,
        path: str,
        gives: type[Shape],
        files: Iterable[StrPath],
        options: BaseModel,
        **query: Any,
    ) -> Shape:
        sent = uploads(files)
        self._check_size(sum(file.size() or 0 for file in sent))
        parts: list[tuple[str, Any]] = [("options", (None, _json(options), "application/json"))]
        parts += [("files", (file.name, file, "application/octet-stream")) for file in sent]
        try:
            return self._fetch("POST", path, gives, sent=sent, files=parts, **_request(None, query))
        finally:
            for file in sent:
                file.close()

    def chunks(self, path: str, body: BaseModel | None = None, **query: Any) -> Iterator[bytes]:
        """With a body it is a POST."""
        method = "GET" if body is None else "POST"
        with self._exchange(method, path, **_request(body, query)) as response:
            yield from response.iter_bytes()

    def _check_size(self, size: int) -> None:
        if size <= ASK_FIRST_BYTES:
            return
        try:
            most = self.call("GET", "/limits", RootModel[dict[str, int]]).root["upload_bytes"]
        except (ApiError, Unreachable):  # an older registry, or a proxy that passes only /v1
            return
        if size > most:
            theirs = Limits.model_validate({"upload_bytes": most})
            detail = theirs.refusal("upload_bytes", *TOO_LARGE["upload_bytes"])
            raise ApiError(problem(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail))

    def _fetch(self, method: str, path: str, gives: type[Shape], **request: Any) -> Shape:
        with self._exchange(method, path, **request) as response:
            try:
                return gives.model_validate_json(response.read())
            except ValidationError as error:
                raise Unreachable(
                    f"{self.url} answered, but not as an APPLE registry does. Check the URL."
                ) from error

    @contextmanager
    def _exchange(
        self, method: str, path: str, sent: Sequence[Upload] = (), **request: Any
    ) -> Iterator[httpx.Response]:
        deadline = time.monotonic() + PATIENCE_SECONDS
        try:
            while True:
                with self._http.stream(method, path, **request) as response:
                    if response.is_success:
                        yield response
                        return
                    refusal, pause = ApiError(self._problem(response)), retry_after(response)
                is_once = any(file.size() is None for file in sent)
                if pause is None or time.monotonic() + pause > deadline or is_once:
                    raise refusal
                time.sleep(pause)
                for file in sent:
                    file.rewind()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Unreachable(
                    f"The certificate of {self.url} is not trusted ({error}). If it is a private "
                    "one for that host, set APPLE_CA_FILE to it or to its authority's."
                ) from None
            raise Unreachable(
                f"No registry answers at {self.url} ({error}). Start one with `apple serve`, "
                "or correct the URL. With no APPLE_URL, a local folder is used."
            ) from None
        except httpx.RequestError as error:
            raise Unreachable(
                f"The connection to {self.url} broke ({str(error) or type(error).__name__}). "
                "The request may have been carried out: check once the registry is back."
            ) from None

    def _problem(self, response: httpx.Response) -> Problem:
        try:
            return Problem.model_validate_json(response.read())
        except ValidationError:
            status, title = response.status_code, response.reason_phrase
            detail = f"{self.url} answered {status} {title}, and gave no cause."
            if response.has_redirect_location:
                detail += f" It points to {response.headers['location']}."
            detail += " Check the URL, and the server's log."
            return Problem(type="about:blank", title=title, status=status, detail=detail)


def _address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise AppleError(f'"{url}" is not the URL of a registry. Write it as http://HOST:PORT.')
    return address


def _trust(address: httpx.URL) -> ssl.SSLContext:
    if address.scheme == "http":
        # Trusting nobody saves each command from reading every public authority's certificate.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not (authorities := os.environ.get("APPLE_CA_FILE")):
        return httpx.create_ssl_context()
    try:
        return ssl.create_default_context(cafile=Path(authorities).expanduser())
    except OSError as error:
        cause = (
            "it holds no certificate in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        )
        raise AppleError(f"APPLE_CA_FILE, {authorities}, cannot be used: {cause}.") from None


def _request(body: BaseModel | None, query: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in query.items() if value is not None}
    request: dict[str, Any] = {"params": given or None}  # an empty one would clear the path's own
    if body is not None:
        request |= {"content": _json(body), "headers": {"Content-Type": "application/json"}}
    return request


def _authorization(token: str | None) -> dict[str, str]:
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise AppleError("The token holds characters that no token has. Copy it again.")
    return {"Authorization": f"Bearer {token}"} if token else {}


def _json(body: BaseModel) -> str:
    """Only what the caller set is sent, so that a newer client can talk to an older server."""
    try:
        return body.model_dump_json(exclude_unset=True, fallback=_plain)
    except ValueError as error:
        raise ApiError.invalid(f"The request cannot be written as JSON. {error}") from None


def _plain(value: Any) -> Any:
    """NumPy's and PyTorch's arrays and scalars, without importing either."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is no value of a row")
    return value.tolist()
