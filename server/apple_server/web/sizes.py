"""The limits on a request's body, applied as it is read, so that one sent in chunks counts too."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from apple.data.nesting import check_nesting
from apple.errors import LimitError
from apple.limits import TOO_LARGE, limits
from apple_server.web.problems import respond

_UPLOAD = "apple.upload"


def allow_upload(scope: Scope) -> None:
    """For a reader that streams the body. A content type proves nothing: FastAPI would hold it."""
    scope[_UPLOAD] = True


class Sizes:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET":
            return await self.app(scope, receive, send)
        body = _Body(scope, receive, send)
        try:
            await self.app(scope, body.receive, body.send)
        except LimitError as error:  # from a middleware, which no handler of errors is around
            await respond(error)(scope, receive, body.send)
        return None


class _Body:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._size, self._is_cut_off = 0, False
        self._pieces: list[bytes] = []
        stated = (value for name, value in scope["headers"] if name == b"content-length")
        self._stated = int(next(stated, 0))

    async def receive(self) -> Message:
        is_upload = _UPLOAD in self._scope
        limit = "upload_bytes" if is_upload else "body_bytes"
        self._check(limit, self._stated)
        message = await self._receive()
        piece = message.get("body", b"")
        self._size += len(piece)
        self._check(limit, self._size)
        if not is_upload:
            self._pieces.append(piece)
            if not message.get("more_body"):
                content, self._pieces = b"".join(self._pieces), []
                check_nesting(content, "The request", limits())
        return message

    async def send(self, message: Message) -> None:
        if self._is_cut_off and message["type"] == "http.response.start":
            # Or the client would send all the rest before it reads the answer.
            message["headers"] = [*message["headers"], (b"connection", b"close")]
        await self._send(message)

    def _check(self, limit: str, size: int) -> None:
        if size > getattr(limits(), limit):
            self._is_cut_off = True
            limits().check(limit, size, *TOO_LARGE[limit])
