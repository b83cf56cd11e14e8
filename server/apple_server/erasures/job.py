"""The job that carries out every accepted request of one dataset.

It is told nothing: it destroys what is tainted, and succeeds each revoked version with an alias.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sqlalchemy import bindparam
from sqlmodel import col, select, update

from apple.errors import AppleError
from apple_server.audit.log import record
from apple_server.audits.witness import Witness
from apple_server.datasets.scores import queue_scoring
from apple_server.erasures.asks import answered_among
from apple_server.erasures.destruction import HEAD_START_SECONDS, Destruction
from apple_server.graph.builder import Build, plan_all, provide_all
from apple_server.graph.cohorts import RefusedError
from apple_server.graph.slices import evict_unused
from apple_server.jobs.lease import Lease, WaitingError
from apple_server.models.succession import Succession, successor_build
from apple_server.privacy.ledger import BudgetError
from apple_server.privacy.tables import Withdrawal
from apple_server.privacy.withdrawals import withdraw
from apple_server.storage.tables import SYSTEM, Alias, Dataset, ErasureJob, Model, Version
from apple_server.students.succession import succeed_students
from apple_server.students.tables import is_student

_AWAITING_SUCCESSORS = (
    select(Version)
    .join(Model)
    .where(
        Model.dataset_id == bindparam("dataset"),
        col(Version.revoked_at).is_not(None),
        col(Version.id).in_(select(Alias.version_id)),
        col(Version.id).not_in(select(Withdrawal.version_id)),
    )
    .order_by(col(Version.id))
)


def erase(lease: Lease) -> None:
    with Witness(lease) as witness, ThreadPoolExecutor(2) as aside:
        with lease.store.precedence.claim():
            destruction = Destruction(lease, aside)
            try:
                # First, since a successor is cheapest to make from what is about to be destroyed.
                builds, students = _plan(lease)
            except Exception:
                with suppress(Exception):  # it goes ahead even if there can be no retraining
                    destruction.carry_out()
                raise
            destroyed = aside.submit(_clear_out, lease, [*builds.values()], witness, destruction)
            failure = _succeed(lease, builds)
        failure = destroyed.exception() or failure
        failure = succeed_students(lease, students) or failure
        witness.conclude()

    _drop_baselines(lease)
    with lease.commit() if failure else lease.finish() as (session, job):
        evict_unused(lease, session)
        queue_scoring(session, job.dataset_id)
        if not failure:
            served = session.exec(select(ErasureJob.erasure_id).where(ErasureJob.job_id == job.id))
            dataset = session.get_one(Dataset, job.dataset_id).name
            if ended := answered_among(session, served.all()):
                record(session, SYSTEM, "erasure.done", job=job.id, dataset=dataset, erasures=ended)
    if failure:
        raise failure


def _plan(lease: Lease) -> tuple[dict[int, Build], list[Version]]:
    """A build for each revoked version, the quickest first, and the students, which have none."""
    with lease.store.db.read() as session:
        own = {"dataset": lease.job.dataset_id}
        revoked = session.exec(_AWAITING_SUCCESSORS, params=own).all()
        others = [old for old in revoked if not is_student(old)]
        builds = {old.id: successor_build(lease, session, old) for old in others}
    plan_all(list(builds.values()))
    turns = sorted(builds, key=lambda old: builds[old].rows_to_train)
    return {old: builds[old] for old in turns}, list(filter(is_student, revoked))


def _clear_out(
    lease: Lease, builds: list[Build], witness: Witness, destruction: Destruction
) -> None:
    try:
        if builds:
            builds[0].supply.give_way()
        provide_all(lease, builds)
        witness.begin()
        lease.store.precedence.give_way(HEAD_START_SECONDS)
    finally:
        destruction.carry_out()


def _succeed(lease: Lease, builds: dict[int, Build]) -> BaseException | None:
    """One that is slow, or cannot be trained, keeps no other waiting."""
    failure: BaseException | None = None
    for turn, (revoked_id, build) in enumerate(builds.items()):
        try:
            if turn:  # an earlier one may have built stages that this one shares
                build.find_stored()
            Succession(revoked_id, build).carry_out()
        except BudgetError:
            with lease.commit() as (session, job):
                withdraw(session, job, revoked_id)
        except RefusedError as error:
            with lease.commit() as (session, job):
                withdraw(session, job, revoked_id, str(error))
        except AppleError as error:
            failure = error
        except WaitingError as error:
            failure = failure or error
    return failure


def _drop_baselines(lease: Lease) -> None:
    """The last thing that came from the forgotten data: the figure that a successor is held to."""
    models = select(Model.id).where(Model.dataset_id == lease.job.dataset_id)
    held = col(Version.model_id).in_(models), col(Version.baseline).is_not(None)
    with lease.store.db.read() as session:
        if not session.exec(select(Version.id).where(*held)).first():
            return
    with lease.commit() as (session, _):
        session.exec(update(Version).where(*held).values(baseline=None))
    lease.store.db.scrub()  # before the job is done, since no crash after that is made up for
