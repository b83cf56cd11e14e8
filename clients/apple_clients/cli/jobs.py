"""apple jobs and cancel"""

from collections.abc import Iterable
from typing import Annotated

from click import UsageError
from rich.table import Table
from typer import Argument, Option

from apple.api.jobs import Built, Job, Verification
from apple_clients.cli.output import View, show, show_list, table, warning
from apple_clients.cli.progress import watch_job
from apple_clients.cli.training import built_view, verification_view
from apple_clients.client import Client


def jobs(
    id: Annotated[int | None, Argument(min=1, help="Show this one alone.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait until it has ended.")] = False,
) -> None:
    """List the jobs, newest first, or show one."""
    if wait and id is None:
        raise UsageError("--wait needs the ID of a job.")
    with Client() as client:
        if id is not None:
            job = watch_job(client, client.job(id)) if wait else client.job(id)
            show(job, _job_view(job))
            return
        found = list(client.jobs())
    show_list(found, _listing(found), "No jobs yet.")


def cancel(id: Annotated[int, Argument(min=1, help="From `apple jobs`.")]) -> None:
    """Cancel a job. An erasure cannot be cancelled."""
    with Client() as client:
        job = client.cancel(id)
    show(job, _job_view(job))


def _job_view(job: Job) -> View:
    yield _listing([job])
    if isinstance(job.result, Built):
        yield from built_view(job.result)
    if isinstance(job.result, Verification):
        yield from verification_view(job.result)
    if job.error:
        yield warning(job.error)


def _listing(found: Iterable[Job]) -> Table:
    rows = [
        (
            job.id,
            job.kind,
            job.status,
            job.dataset,
            job.model,
            f"{job.stages_done}/{job.stages_to_do}",
            job.created_at,
        )
        for job in found
    ]
    return table(["job", "kind", "status", "dataset", "model", "stages", "created"], rows)
