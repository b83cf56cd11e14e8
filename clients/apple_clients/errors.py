"""What the SDK raises."""

# The names read as what happened: `except JobFailed`.
# ruff: noqa: N818

from http import HTTPStatus
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from apple.api.base import Problem
from apple.api.erasures import Erasure
from apple.api.jobs import Job
from apple.errors import AppleError

Shape = TypeVar("Shape", bound=BaseModel)


def problem(status: HTTPStatus, detail: str) -> Problem:
    """A problem document for a fault that was found on this side of the connection."""
    return Problem(type="about:blank", title=status.phrase, status=status.value, detail=detail)


class ApiError(AppleError):
    """The registry refused a request. One that is plainly invalid gets its 422 without a trip."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status = problem.status

    def __str__(self) -> str:
        return self.problem.detail

    @classmethod
    def invalid(cls, detail: str) -> Self:
        return cls(problem(HTTPStatus.UNPROCESSABLE_ENTITY, detail))


class Unreachable(AppleError):
    """No registry answered."""


class JobFailed(AppleError):
    """A job failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        if self.job.status == "cancelled":
            return f"Job {self.job.id} was cancelled."
        return f"Job {self.job.id} failed: {self.job.error}"


class ErasureFailed(AppleError):
    """An erasure was accepted, but could not be carried to its end."""

    def __init__(self, erasure: Erasure) -> None:
        super().__init__(erasure)
        self.erasure = erasure

    def __str__(self) -> str:
        return f"Erasure {self.erasure.id} failed: {self.erasure.error}"


def checked(shape: type[Shape], /, **fields: Any) -> Shape:
    """Builds a request body, or says in a line per field what is wrong with it."""
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise ApiError.invalid(faults(error)) from None


def faults(error: ValidationError) -> str:
    reasons: dict[str, list[str]] = {}
    for fault in error.errors():
        # The branches of a union appear in a location too, under names such as `literal['each']`.
        steps = [str(step) for step in fault["loc"]]
        place = ".".join(step for step in steps if "[" not in step and step != "constrained-int")
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "there is no such setting"
        reasons.setdefault(place, []).append(reason[:1].lower() + reason[1:])
    return "\n".join(
        f"{place or 'Invalid request'}: {', or '.join(found)}." for place, found in reasons.items()
    )
