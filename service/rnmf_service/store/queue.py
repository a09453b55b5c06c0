"""Every change to a job. Each function runs inside the caller's transaction.

queued -> running -> succeeded, failed or cancelled, and from running back to queued.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from rnmf.core.steps import Step
from rnmf.studies.plan import Outcome
from rnmf.views import UNFINISHED, Status
from rnmf_service.store import checkpoints, dispatch, fairness, resources, trials
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.job_tables import Job, StoredStudy
from rnmf_service.store.models import EncodedModel, save_model
from rnmf_service.store.tables import Document

AWAITING_SPACE = Step("waiting for disk space", 0, 0)


class SupersededError(Exception):
    """The attempt is over: its job was cancelled, deleted or given to another crew."""


@dataclass(frozen=True)
class Claim:
    """The right to write to a job, for as long as `job.attempt` is the one that runs."""

    job: Job
    """As it was when the attempt began."""
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began


def enqueue_job(session: Session, job: Job) -> Job:
    """Add a job. Once it is committed, send a wake-up."""
    return resources.add(session, job)


def cancel_job(session: Session, job_id: str) -> None:
    """End a job at once, unless it has ended. Its crew finds out at the next heartbeat."""
    job = session.get(Job, job_id, with_for_update=True, populate_existing=True)
    if job is not None and job.status in UNFINISHED:
        _end(session, job, Status.CANCELLED)


def cancel_study(session: Session, study_id: str) -> None:
    """End a study and its unfinished trials, unless it has ended."""
    open_jobs = select(Job.id).where(Job.study == study_id, Job.unfinished()).order_by(Job.id)
    # Jobs are locked before their study, as when a trial ends, or the two could deadlock.
    session.execute(open_jobs.with_for_update())
    study = session.get(StoredStudy, study_id, with_for_update=True, populate_existing=True)
    if study is not None and study.status in UNFINISHED:
        trials.end_study(study, Status.CANCELLED)
        session.flush()
        for job_id in session.scalars(open_jobs).all():
            cancel_job(session, job_id)


def count_queued(session: Session, project: str, *, answers: bool = False) -> int:
    """Count a project's waiting fits, or else its waiting answers."""
    queued = select(func.count()).where(Job.project == project, Job.status == Status.QUEUED)
    return session.scalar(queued.where(Job.is_answer == answers)) or 0


def count_due(session: Session) -> int:
    return session.scalar(select(func.count()).where(Job.due())) or 0


def claim_next_job(session: Session, lease_seconds: float, only: str | None = None) -> Claim | None:
    """Start an attempt at the job whose turn it is, or else at the job named `only`."""
    named = select(Job).where(Job.due(), Job.id == only).with_for_update(skip_locked=True)
    job = dispatch.lock_next(session) if only is None else session.scalar(named)
    if job is None:
        return None
    fairness.begin_turn(session, job)
    job.status = Status.RUNNING
    job.attempt += 1
    job.workers_used = None
    job.interrupted = False
    job.room_made_at = 0
    job.step = None
    job.lease_until = DatabaseNow() + lease_seconds
    job.started_at = func.coalesce(Job.started_at, DatabaseNow())
    session.flush()
    if job.study is not None:
        trials.note_start(session, job)
    return Claim(job)


def share_claim(session: Session, job_id: str, attempt: int) -> Claim:
    """Give a helper the claim that its leader holds."""
    return Claim(_running(session, select(Job), job_id, attempt))


def hold_job(session: Session, claim: Claim) -> Job:
    """Lock a claim's job and bring its run time up to date. Every write by a crew starts here."""
    job = _running(session, select(Job).with_for_update(), claim.job.id, claim.job.attempt)
    job.run_seconds = claim.job.run_seconds + claim.seconds
    fairness.charge_turn(session, job)
    return job


def renew_lease(job: Job, lease_seconds: float) -> None:
    job.lease_until = DatabaseNow() + lease_seconds


def record_crew(job: Job, size: int) -> None:
    """Note that a crew with enough memory has formed."""
    job.workers_used = size
    job.workers_needed = 1
    job.oversized_since = None


def record_progress(
    job: Job, progress: Document | None, step: Document | None, barrier_seconds: float
) -> None:
    """Note how far the job has come, and how long its leaders have waited for crews in all."""
    job.progress = progress or job.progress
    job.step = step
    job.barrier_seconds = barrier_seconds


def complete_job(
    session: Session, job: Job, model: EncodedModel | None, outcome: Outcome | None = None
) -> None:
    """End a held job, and store the model that it keeps and its outcome as a trial."""
    if model is not None:
        job.model = save_model(session, model)
        job.warnings = list(dict.fromkeys([*job.warnings, *model.row.warnings]))
    _end(session, job, Status.SUCCEEDED, outcome)


def fail_job(session: Session, job: Job, reason: str, outcome: Outcome | None = None) -> None:
    job.error = reason
    _end(session, job, Status.FAILED, outcome)


def requeue_job(job: Job, delay_seconds: float = 0) -> None:
    """Put a held job back, to go on from its checkpoint. This is not a failure."""
    job.status = Status.QUEUED
    job.lease_until = job.step = None
    job.due_at = DatabaseNow() + delay_seconds


def step_aside(job: Job, stint: dispatch.Stint, workers_needed: int) -> None:
    """Put back a held job that is to let another run, or to start again with a larger crew."""
    job.turns_cut_short = 0 if stint.is_worthwhile else job.turns_cut_short + 1
    job.workers_needed = workers_needed
    requeue_job(job)


def await_space(job: Job, delay_seconds: float) -> None:
    """Put back a held fit that could not store something. This is not a failure."""
    requeue_job(job, delay_seconds)
    job.step = AWAITING_SPACE._asdict()


def postpone_job(
    session: Session, job: Job, delay_seconds: float, need: int | str, patience_seconds: float
) -> None:
    """Put back a held job that too few workers are free for.

    `need` is a number of workers, or else the reason why all the live ones together are too few.
    Once that has been so for `patience_seconds`, the job fails with it.
    """
    refusal = need if isinstance(need, str) else None
    # One more than last time, since the idle workers may be the ones with the least memory.
    job.workers_needed = 1 if isinstance(need, str) else max(need, job.workers_needed + 1)
    now = session.scalars(select(DatabaseNow())).one()
    since = job.oversized_since or now
    job.oversized_since = since if refusal else None
    if refusal and now - since > patience_seconds:
        fail_job(session, job, refusal)
    else:
        requeue_job(job, delay_seconds)


def retry_job(session: Session, job: Job, cause: str, max_failures: int) -> None:
    """Count a failure against a held job, and put it back unless that was its last chance."""
    job.failures += 1
    if job.failures < max_failures:
        job.interrupted = True
        requeue_job(job)
    else:
        fail_job(
            session, job, f"gave up after {job.failures} failed attempts; in the last, {cause}"
        )


def lock_expired(session: Session) -> Sequence[Job]:
    """Hold the jobs whose leases have run out, except those that another reaper holds."""
    return session.scalars(_expired().with_for_update(skip_locked=True)).all()


def any_expired(session: Session) -> bool:
    return session.scalar(_expired().limit(1)) is not None


def _expired() -> Select[Job]:
    """Select the running jobs whose leaders have stopped renewing their leases."""
    return select(Job).where(Job.status == Status.RUNNING, Job.lease_until < DatabaseNow())


def _end(session: Session, job: Job, status: Status, outcome: Outcome | None = None) -> None:
    job.status = status
    job.lease_until = job.step = None
    job.finished_at = DatabaseNow()
    checkpoints.drop_checkpoint(session, job.id)
    if job.study is not None:
        trials.note_end(session, job, outcome)
    session.flush()


def _running(session: Session, query: Select[Job], job_id: str, attempt: int) -> Job:
    guarded = query.where(Job.id == job_id, Job.attempt == attempt, Job.status == Status.RUNNING)
    job = session.scalar(guarded)
    if job is None:
        raise SupersededError
    return job
