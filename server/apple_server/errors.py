"""Refusals, each with the HTTP status that it becomes."""

import errno

from apple.errors import AppleError


class RefusalError(AppleError):
    status = 400

    def __init__(self, detail: str, *, successor: int | None = None, job: int | None = None):
        super().__init__(detail)
        self.successor, self.job = successor, job


class UnauthorizedError(RefusalError):
    status = 401


class ForbiddenError(RefusalError):
    status = 403


class NotFoundError(RefusalError):
    status = 404


class ConflictError(RefusalError):
    status = 409


class RevokedError(RefusalError):
    status = 410


class InvalidError(RefusalError):
    status = 422


class RateLimitError(RefusalError):
    status = 429


class UnavailableError(RefusalError):
    status = 503


class StoreError(RefusalError):
    """What is on disk is not what the registry left there."""

    status = 500


def is_disk_full(error: BaseException) -> bool:
    """From the file system or from the database, whose error SQLAlchemy may have wrapped.

    SQLite reports a quota or a limit on a file's size as no more than a write that failed.
    """
    cause = getattr(error, "orig", error)
    full = getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    full = full or getattr(cause, "sqlstate", None) == "53100"  # PostgreSQL's
    return full or getattr(cause, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
