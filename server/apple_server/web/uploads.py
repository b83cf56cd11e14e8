"""Uploads, streamed into an encrypted spool. The stock parser would spill plain text to /tmp."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any, TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from apple.data.files import TOO_MANY_FILES, File
from apple.data.nesting import check_nesting
from apple.data.unpacking import Allowance
from apple.limits import limits
from apple_server.errors import InvalidError
from apple_server.storage.spool import Spool
from apple_server.storage.store import Store
from apple_server.web.sizes import allow_upload

FORM = "Send multipart/form-data: the files, and any settings as JSON in a part named `options`."

Body = TypeVar("Body", bound=BaseModel)


def is_upload(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def boundary_of(request: Request) -> bytes | None:
    return parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")


def parse_json(shape: type[Body], content: bytes) -> Body:
    try:
        return shape.model_validate_json(content)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


@asynccontextmanager
async def receive_upload(
    request: Request, store: Store, options: type[Body]
) -> AsyncIterator[tuple[list[File], Body]]:
    if not is_upload(request) or not (boundary := boundary_of(request)):
        raise InvalidError(f"This takes an upload. {FORM}")
    allow_upload(request.scope)
    with closing(store.new_spool()) as spool:
        form = _Form(spool)
        try:
            parser = MultipartParser(boundary, form.callbacks())
            async for chunk in request.stream():
                await run_in_threadpool(parser.write, chunk)
        except FormParserError:
            raise InvalidError(f"The upload is not well formed. {FORM}") from None
        if not form.complete:
            raise InvalidError("The upload was cut off before its end. Send it again.")
        if not form.files:
            raise InvalidError(f"The upload holds no file. {FORM}")
        check_nesting(bytes(form.options), "The part `options`", limits())
        yield form.files, parse_json(options, bytes(form.options) or b"{}")


def upload_body(options: type[BaseModel], or_json: type[BaseModel] | None = None) -> dict[str, Any]:
    """Describes to OpenAPI a body that the route reads itself."""

    def named(shape: type[BaseModel]) -> dict[str, str]:
        DESCRIBED.add(shape)
        return {"$ref": f"#/components/schemas/{shape.__name__}"}

    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    parts = {"files": files, "options": named(options)}
    form = {"type": "object", "required": ["files"], "properties": parts}
    content = {"multipart/form-data": {"schema": form}}
    if or_json:
        content["application/json"] = {"schema": dict(named(or_json))}
    return {"requestBody": {"required": True, "content": content}}


DESCRIBED: set[type[BaseModel]] = set()
"""The shapes that those descriptions name, for the document's components."""


class _Form:
    def __init__(self, spool: Spool) -> None:
        self.files: list[File] = []
        self.options = bytearray()
        self.complete = False
        self._spool, self._allowance = spool, Allowance()
        self._header, self._value, self._disposition = b"", b"", b""
        self._file_name: str | None = None

    def callbacks(self) -> Any:
        return {name: getattr(self, name) for name in dir(self) if name.startswith("on_")}

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def on_headers_finished(self) -> None:
        _, named = parse_options_header(self._disposition)
        name, file_name = (
            named.get(key, b"").decode(errors="replace") for key in (b"name", b"filename")
        )
        if name != "options" and not file_name:
            raise InvalidError(f'The part "{name}" is not a file. {FORM}')
        self._file_name, self._disposition = None if name == "options" else file_name, b""

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._file_name:
            self._spool.write(data[start:end])
            return
        self.options += data[start:end]
        what = "The part `options` is too large"
        limits().check("options_bytes", len(self.options), what, "Send data as a file part")

    def on_part_end(self) -> None:
        if self._file_name:
            self.files.append(File(self._file_name, self._spool.end_file().open, self._allowance))
            limits().check("upload_files", len(self.files), *TOO_MANY_FILES)

    def on_end(self) -> None:
        self.complete = True
