"""A version's file as a response."""

from urllib.parse import quote

from fastapi import Response


def attachment(content: bytes, model: str, version: int, suffix: str) -> Response:
    name = quote(f"{model}-{version}.{suffix}", safe="")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Apple-Version": str(version),
        "X-Content-Type-Options": "nosniff",
    }
    return Response(content, media_type="application/octet-stream", headers=headers)
