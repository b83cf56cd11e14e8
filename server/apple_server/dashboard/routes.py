"""The pages hold no data, so they need no token. All that they show comes from `/v1`."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from apple_server.errors import NotFoundError

BUNDLE = Path(__file__).with_name("bundle")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# Not the machine's own table: where that is wrong, `nosniff` leaves a blank page.
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def home() -> FileResponse:
    return _file(BUNDLE / "index.html", "no-cache")


@router.get("/docs")
async def reference() -> FileResponse:
    """In place of FastAPI's page, which takes its scripts from another host."""
    return _file(BUNDLE / "docs.html", "no-cache")


@router.get("/assets/{name}")
async def asset(name: str) -> FileResponse:
    assets = {path.name: path for path in (BUNDLE / "assets").iterdir()}
    if name not in assets:
        raise NotFoundError("The dashboard has no such file. Load the page again.")
    return _file(assets[name], "max-age=31536000, immutable")  # its name holds its hash


def _file(path: Path, caching: str) -> FileResponse:
    headers = HEADERS | {"Cache-Control": caching}
    return FileResponse(path, headers=headers, media_type=MEDIA_TYPES.get(path.suffix))
