"""The log: a JSON object on each line of stderr, made only of what stands in the source code.

No forget reaches a log, so it must never get anything to forget. An exception's text can quote a
record, and so can any message of a library: of those only the type and the place are kept.
"""

import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime
from typing import Any, Literal

Level = Literal["info", "warning", "error"]
FIELDS = "apple_fields"
"""The key in a record's `extra` of further fields for its line."""

_MOST_CAUSES = 8
_CODES = ("errno", "sqlite_errorname", "sqlstate")
"""What the system, SQLite and PostgreSQL call a fault, which says much and quotes nothing."""

log = logging.getLogger(__name__)


def log_to_stderr(level: Level = "warning") -> None:
    """For a process that is APPLE's own. It also takes over what Python would print by itself."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("apple_server").setLevel(level.upper())
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # or a line that cannot be written is printed with its values
    threading.excepthook = lambda hooked: _uncaught(hooked.exc_value)
    sys.unraisablehook = lambda hooked: _uncaught(hooked.exc_value)
    sys.excepthook = lambda _kind, error, _traceback: _uncaught(error)


def _uncaught(error: BaseException | None) -> None:
    if not isinstance(error, SystemExit):
        log.error("An error was not caught.", exc_info=error)


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
        }
        if record.name.partition(".")[0] == "apple_server":
            line |= {"message": _message(record), **getattr(record, FIELDS, {})}
        else:
            line |= {"message": "A library spoke.", "at": f"{record.module}:{record.lineno}"}
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _chain(record.exc_info[1])
        return json.dumps(line)


def _message(record: logging.LogRecord) -> str:
    if not isinstance(record.args, tuple) or not record.args:
        return str(record.msg)
    safe = (type(one).__name__ if isinstance(one, BaseException) else one for one in record.args)
    return str(record.msg) % tuple(safe)


def _chain(error: BaseException | None) -> list[dict[str, Any]]:
    """The error, and then those that led to it."""
    chain: list[dict[str, Any]] = []
    while error and len(chain) < _MOST_CAUSES:
        stack = [
            f"{frame.f_globals.get('__name__')}:{line} {frame.f_code.co_name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        codes = {name: getattr(error, name, None) for name in _CODES}
        known = {name: code for name, code in codes.items() if code is not None}
        chain.append({"type": type(error).__name__, **known, "stack": stack})
        error = error.__cause__ or error.__context__
    return chain
