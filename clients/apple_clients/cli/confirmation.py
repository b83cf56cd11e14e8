"""Asking before something that cannot be undone."""

import select
import sys

from apple.errors import AppleError
from apple_clients.cli.output import text

_PIPED_ANSWER_SECONDS = 2


def confirm(question: str, otherwise: str) -> None:
    """Returns only on a yes. `otherwise` begins the error, and says what was left undone."""
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    if at_terminal:
        print(f"{text(question).plain} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if at_terminal or _answer_is_piped() else ""
    if not answer and not at_terminal:
        raise AppleError(f"{otherwise}: there is no terminal to ask on. Add --yes to go on.")
    if answer.strip().lower() not in ("y", "yes"):
        raise AppleError(f"{otherwise}: the answer was not yes.")


def _answer_is_piped() -> bool:
    """A scheduler may leave a pipe open and never write to it, and must not wait for ever."""
    try:
        return bool(select.select([sys.stdin], [], [], _PIPED_ANSWER_SECONDS)[0])
    except (OSError, TypeError):
        # No stdin at all, or one that cannot be polled, as on Windows.
        return sys.stdin is not None
