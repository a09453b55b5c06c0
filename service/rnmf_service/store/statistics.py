"""Running totals of finished fits, which deleting a job does not lower."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, case, func, select, union_all
from sqlalchemy.orm import Session

from rnmf.views import Status
from rnmf_service.store.database import DatabaseNow, take_turns
from rnmf_service.store.job_tables import ErasedJobs, Job

BOUNDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600, 4 * 3600)
"""Of a job's run time in seconds. A longer job is in the bucket after the last."""
SUMS = ("jobs", "run_seconds", "barrier_seconds", "failures")


def job_totals(session: Session) -> Sequence[Row[Any]]:
    """Give rows of status, bucket and the `SUMS`. A status and bucket may come twice."""
    return session.execute(union_all(_totals(), select(ErasedJobs.__table__))).all()


def longest_wait(session: Session) -> float:
    """Give the seconds for which the job at the head of the queue has been due."""
    query = select(DatabaseNow() - func.min(Job.due_at)).where(Job.status == Status.QUEUED)
    return max(session.scalar(query) or 0.0, 0.0)


def carry_over(session: Session, ids: Collection[str]) -> None:
    """Keep the totals of jobs that are about to be deleted."""
    take_turns(session, "erased jobs")
    for row in session.execute(_totals(Job.id.in_(ids))).all():
        earlier = session.get(ErasedJobs, (row.status, row.bucket))
        sums = {name: getattr(row, name) + getattr(earlier, name, 0) for name in SUMS}
        session.merge(ErasedJobs(status=row.status, bucket=row.bucket, **sums))


def _totals(*conditions: ColumnElement[bool]) -> Select[Any]:
    steps = [(Job.run_seconds <= bound, at) for at, bound in enumerate(BOUNDS)]
    bucket = case(*steps, else_=len(BOUNDS)).label("bucket")
    sums = [func.sum(getattr(Job, name)).label(name) for name in SUMS[1:]]
    query = select(Job.status, bucket, func.count().label("jobs"), *sums)
    return query.where(~Job.is_answer, *conditions).group_by(Job.status, "bucket")
