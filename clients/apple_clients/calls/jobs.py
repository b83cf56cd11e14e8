"""Jobs."""

from collections.abc import Callable, Iterator

from apple.api.base import Page
from apple.api.jobs import Job
from apple.api.models import Stage
from apple.errors import AppleError
from apple_clients.calls.base import Calls, pace
from apple_clients.errors import JobFailed, Shape
from apple_clients.routes import route


class JobCalls(Calls):
    def jobs(self) -> Iterator[Job]:
        return self._api.items("GET", route("jobs"), Page[Job])

    def job(self, id: int, wait: float = 0) -> Job:
        return self._api.call("GET", route("jobs", id), Job, wait=wait or None)

    def job_stages(self, id: int) -> Iterator[Stage]:
        """Those that it has built so far, each with its loss."""
        return self._api.items("GET", route("jobs", id, "stages"), Page[Stage])

    def cancel(self, id: int) -> Job:
        return self._api.call("POST", route("jobs", id, "cancel"), Job)

    def wait(self, job: Job | int, watch: Callable[[Job], None] | None = None) -> Job:
        """The job once it is done. `watch` sees it a few times a second until then."""
        job = self.job(job) if isinstance(job, int) else job
        while not job.finished:
            if watch:
                watch(job)
            job = self.job(job.id, pace(watch))
        if job.status != "done":
            raise JobFailed(job)
        return job

    def result(
        self, job: Job | int, kind: type[Shape], watch: Callable[[Job], None] | None = None
    ) -> Shape:
        """Waits for what a job gives: `Built` or `Verification`."""
        done = self.wait(job, watch)
        if not isinstance(done.result, kind):
            raise AppleError(f"Job {done.id} ({done.kind}) gave no {kind.__name__}.")
        return done.result
