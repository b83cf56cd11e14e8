"""Who may read proof. It cannot be redacted, so it is shown whole or not at all."""

from apple_server.caller import Caller
from apple_server.errors import ForbiddenError


def require_auditor(caller: Caller) -> None:
    if caller.clearances is not None:
        raise ForbiddenError(
            f'This covers every label, and token "{caller.name}" is cleared for only some. '
            "Use a token that is cleared for all."
        )
