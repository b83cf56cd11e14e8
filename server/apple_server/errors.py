"""Refusals, each with the HTTP status that it becomes."""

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


class UnavailableError(RefusalError):
    status = 503


class StoreError(RefusalError):
    """What is on disk is not what the registry left there."""

    status = 500
