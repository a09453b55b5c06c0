"""Whose turn it is. Workers are shared between projects, and then between each project's lanes.

At both levels the one that holds the fewest workers goes first, and among equals the one that has
had the least of their time lately. A lane is served in the order of waiting. So nothing starves.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, case, delete, func, select, tuple_, update
from sqlalchemy.orm import Session

from rnmf.views import Status
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.job_tables import Job, StoredStudy, Turn

MEMORY_SECONDS = 10
"""A turn counts for this long after its end, and for twice its own length on top."""


class Lane(IntEnum):
    """A kind of work, in the order that settles ties."""

    ANSWERS = 0
    SMALL_FITS = 1
    NEW_FITS = 2
    STUDIES = 3
    STARTED_FITS = 4


_LANE = case(
    (Job.is_answer, Lane.ANSWERS.value),
    (Job.study.is_not(None), Lane.STUDIES.value),
    (Job.attempt > 0, Lane.STARTED_FITS.value),
    (Job.is_small, Lane.SMALL_FITS.value),
    else_=Lane.NEW_FITS.value,
)


class Line(NamedTuple):
    """One project's jobs in one lane."""

    project: str
    lane: int


@dataclass(order=True)
class Share:
    workers: int = 0
    seconds: float = 0.0


class Shares:
    """What each project and each line holds now, and has had lately."""

    def __init__(self, session: Session) -> None:
        self.of_project: defaultdict[str, Share] = defaultdict(Share)
        self.of_line: defaultdict[Line, Share] = defaultdict(Share)
        running = (
            (Job.id == Turn.job) & (Job.attempt == Turn.attempt) & (Job.status == Status.RUNNING)
        )
        held = func.sum(case((Job.id.is_(None), 0), else_=Turn.workers))
        had = func.sum(Turn.workers * (Turn.seen_at - Turn.began_at))
        query = select(Turn.project, Turn.lane, held, had).outerjoin(Job, running)
        for project, lane, workers, seconds in session.execute(
            query.where(~_is_forgotten()).group_by(Turn.project, Turn.lane)
        ):
            for share in (self.of_project[project], self.of_line[Line(project, lane)]):
                share.workers += workers
                share.seconds += seconds

    def line_up(self, session: Session, waiting: ColumnElement[bool]) -> list[Line]:
        """Give the lines that have such jobs, the most deserving first."""
        query = select(Job.project, _LANE.label("lane")).where(waiting)
        oldest_first = query.group_by(Job.project, "lane").order_by(func.min(Job.due_at))
        lines = [Line(*row) for row in session.execute(oldest_first)]
        projects = sorted(
            dict.fromkeys(line.project for line in lines), key=self.of_project.__getitem__
        )
        place = {project: at for at, project in enumerate(projects)}
        return sorted(lines, key=lambda line: (place[line.project], self.of_line[line], line.lane))

    def outranks(self, line: Line, holder: Line) -> bool:
        """Whether a line would go first once the holder had given up one worker."""
        if line.project == holder.project:
            share, other = self.of_line[line], self.of_line[holder]
        else:
            share, other = self.of_project[line.project], self.of_project[holder.project]
        return line == holder or share < Share(other.workers - 1, other.seconds)

    def workers_owed(self, project: str) -> int:
        """How many workers would even things out with the project that holds the most."""
        held = self.of_project[project].workers
        return (max(share.workers for share in self.of_project.values()) - held) // 2


def select_line(line: Line, waiting: ColumnElement[bool]) -> Select[Job]:
    """Select a line's jobs in order. Studies take turns, and each runs its oldest trial."""
    query = select(Job).where(waiting, Job.project == line.project, _LANE.in_([line.lane]))
    if line.lane == Lane.STUDIES:
        since = func.coalesce(StoredStudy.turn_at, StoredStudy.created_at)
        return query.join(StoredStudy, StoredStudy.id == Job.study).order_by(since, Job.id)
    return query.order_by(Job.due_at, Job.id)


def line_of(session: Session, job: Job) -> Line:
    """Give the line of a job that waits, or the one in which a running job waited."""
    waiting = select(_LANE).where(Job.id == job.id)
    running = select(Turn.lane).where(_is_turn_of(job))
    lane = session.scalar(running if job.status == Status.RUNNING else waiting)
    return Line(job.project, Lane.STARTED_FITS.value if lane is None else lane)


def begin_turn(session: Session, job: Job) -> None:
    """Start counting for a waiting job's next attempt."""
    stale = select(Turn.job, Turn.attempt).where(_is_forgotten()).with_for_update(skip_locked=True)
    removal = delete(Turn).where(tuple_(Turn.job, Turn.attempt).in_(stale))
    session.connection().execute(removal)
    session.add(Turn(job=job.id, attempt=job.attempt + 1, **line_of(session, job)._asdict()))


def charge_turn(session: Session, job: Job) -> None:
    """Count a held job's attempt up to now."""
    counted = {"seen_at": DatabaseNow(), "workers": job.workers_used or 1}
    session.connection().execute(update(Turn).where(_is_turn_of(job)).values(counted))


def forgive_turn(session: Session, job: Job, seconds: float) -> None:
    """Count only the last seconds of a turn that keeps nobody waiting."""
    since = DatabaseNow() - seconds
    longer = update(Turn).where(_is_turn_of(job), Turn.began_at < since)
    session.connection().execute(longer.values(began_at=since))


def _is_turn_of(job: Job) -> ColumnElement[bool]:
    return (Turn.job == job.id) & (Turn.attempt == job.attempt)


def _is_forgotten() -> ColumnElement[bool]:
    return Turn.seen_at + 2 * (Turn.seen_at - Turn.began_at) + MEMORY_SECONDS < DatabaseNow()
