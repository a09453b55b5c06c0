"""Which workers are alive, and what each is doing."""

from typing import Any, NamedTuple

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

import rnmf
from rnmf.views import Status
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.job_tables import Job, Worker

REPORT_SECONDS = 1
SILENT_SECONDS = 4
"""A worker that has not reported for this long is not counted on."""
FORGOTTEN_SECONDS = 3600


class LiveWorker(NamedTuple):
    worker: Worker
    job: str | None
    """The job that it is running now."""
    project: str | None
    """That job's project."""


def report_alive(session: Session, identity: dict[str, Any]) -> None:
    session.merge(Worker(**identity, seen_at=DatabaseNow()))


def assign_job(session: Session, worker_id: str, job: Job, member: int) -> None:
    assignment = {"job": job.id, "attempt": job.attempt, "member": member}
    session.execute(update(Worker).where(Worker.id == worker_id).values(assignment))


def release_worker(session: Session, worker_id: str) -> None:
    """Count a helper as idle, though its job runs on."""
    session.execute(update(Worker).where(Worker.id == worker_id).values(job=None))


def retire_worker(session: Session, worker_id: str) -> None:
    session.execute(delete(Worker).where(Worker.id == worker_id))


def forget_dead(session: Session) -> None:
    session.execute(delete(Worker).where(Worker.seen_at < DatabaseNow() - FORGOTTEN_SECONDS))


def known_workers(session: Session) -> list[str]:
    """Give the ids of the workers that have reported to this database, even if not lately."""
    return list(session.scalars(select(Worker.id)))


def count_idle(session: Session) -> int:
    return sum(live.job is None for live in live_workers(session))


def any_of_this_release(session: Session) -> bool:
    return any(live.worker.version == rnmf.__version__ for live in live_workers(session))


def live_workers(session: Session) -> list[LiveWorker]:
    running = (
        (Job.id == Worker.job) & (Job.attempt == Worker.attempt) & (Job.status == Status.RUNNING)
    )
    query = (
        select(Worker, Job.id, Job.project)
        .outerjoin(Job, running)
        .where(Worker.seen_at > DatabaseNow() - SILENT_SECONDS)
        .order_by(Worker.started_at)
    )
    return [LiveWorker(*row) for row in session.execute(query)]
