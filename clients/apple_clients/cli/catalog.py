"""Tags, search, alias history, diffs, cards and garbage collection."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
