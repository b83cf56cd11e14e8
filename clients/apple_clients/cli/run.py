"""Runs one command, and turns whatever goes wrong into a message and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from http import HTTPStatus

import click
import typer

from apple.api.base import Problem
from apple.errors import AppleError
from apple_clients.cli.app import app
from apple_clients.cli.output import complain, print_json
from apple_clients.cli.progress import Interrupted
from apple_clients.errors import ApiError, ErasureFailed, JobFailed, Unreachable, problem

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot spell must not fail a command that has done its work.
        sys.stdout.reconfigure(errors="backslashreplace")
    command = typer.main.get_command(app)
    try:
        with command.make_context("apple", list(arguments)) as context:
            command.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (Exception, KeyboardInterrupt) as error:
        if os.environ.get("APPLE_DEBUG"):
            raise
        fault = _problem(error)
        complain(fault.detail)
        # Read from the arguments, because the fault may be that they could not be parsed.
        if "--json" in arguments:
            print_json(fault)
        return _exit_status(error)
    return 0


def _problem(error: BaseException) -> Problem:
    match error:
        case ApiError():
            return error.problem
        case JobFailed(job=job):
            cancelled = job.status == "cancelled"
            status = HTTPStatus.CONFLICT if cancelled else HTTPStatus.INTERNAL_SERVER_ERROR
            return problem(status, str(error)).model_copy(update={"job": job.id})
        case ErasureFailed():
            return problem(HTTPStatus.INTERNAL_SERVER_ERROR, str(error))
        case Unreachable():
            return problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        case AppleError():
            return problem(HTTPStatus.BAD_REQUEST, str(error))
        case click.UsageError():
            command = error.ctx.command_path if error.ctx else "apple"
            detail = f"{error.format_message()}\nSee `{command} --help`."
            return problem(HTTPStatus.BAD_REQUEST, detail)
        case KeyboardInterrupt():
            return problem(HTTPStatus.BAD_REQUEST, "Interrupted.")
    return problem(
        HTTPStatus.INTERNAL_SERVER_ERROR,
        f"A fault in APPLE itself: {error!r}. Set APPLE_DEBUG=1 to see where.",
    )


def _exit_status(error: BaseException) -> int:
    if isinstance(error, Interrupted | KeyboardInterrupt):
        return INTERRUPTED
    return MISUSED if isinstance(error, click.UsageError) else FAILED
