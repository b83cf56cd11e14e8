"""How messages show the user's own values: quoted, and never at great length."""

import json
from collections.abc import Iterable


def quoted(value: object, limit: int = 60) -> str:
    text = str(value).encode(errors="replace").decode()
    return json.dumps(text if len(text) <= limit else text[:limit] + "...", ensure_ascii=False)


def listed(values: Iterable[object], limit: int = 20) -> str:
    shown = [quoted(value) for value in values]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest
