"""Which waiting job a free worker takes, and when a running job steps aside for one."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, exists, select
from sqlalchemy.orm import Session

from rnmf.views import Status
from rnmf_service.store import fairness, presence
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.fairness import Lane, Line, Shares
from rnmf_service.store.job_tables import Job

IDLE_PICKUP_SECONDS = 0.3
"""An idle worker would have claimed a job by now."""
HAND_OVER_SECONDS = 3
"""A leader that has agreed to step aside will have done so by now."""
MOST_CUTS = 3
"""After so many turns in a row were cut short, a job keeps its worker until it has got on."""
OVERHEADS_IN_A_TURN = 4
LONGEST_TURN_SLICES = 5
"""Between two jobs that have both run long. Longer turns would save little more."""
QUICK_LANES = (Lane.ANSWERS, Lane.SMALL_FITS)


class Stint(NamedTuple):
    """How a running job's attempt has gone."""

    seconds: float
    overhead_seconds: float
    """What stepping aside and starting again would cost. Infinite while all would be lost."""

    @property
    def is_worthwhile(self) -> bool:
        return self.seconds >= 2 * self.overhead_seconds


def lock_next(session: Session) -> Job | None:
    """Hold the job whose turn it is. None also while workers are being gathered for a crew."""
    job = next(filter(None, (_lock_first(session, each) for each in _in_order(session))), None)
    if job is not None and _lacks_workers(session, job):
        if not job.room_made_at:
            job.room_made_at = DatabaseNow()
        return None
    return job


def make_room(session: Session, job: Job, stint: Stint, slice_seconds: float) -> bool:
    """Say whether a held job should step aside. Only one does so for each job that waits."""
    if not _any_job(session, Job.due()):
        fairness.forgive_turn(session, job, slice_seconds)
        return False
    if stint.seconds < slice_seconds:
        return False
    waiting = _lock_overdue(session) if stint.is_worthwhile else None
    waiting = waiting or _lock_more_deserving(session, job, stint, slice_seconds)
    if waiting is not None:
        waiting.room_made_at = DatabaseNow()
    return waiting is not None


def count_owed(session: Session, project: str) -> int:
    """Count the workers by which a project's crews may grow at the expense of other projects."""
    if _any_job(session, Job.project == project, Job.due()):
        return 0
    return Shares(session).workers_owed(project)


def _in_order(session: Session) -> Iterator[Select[Job]]:
    # Read without a lock, in one query. A worker that skipped such a job while another claims it
    # would take some other job, and so break up the crew that was gathered.
    is_running = Job.status == Status.RUNNING
    gathering = select(Job.id, is_running).where(
        Job.workers_needed > 1, is_running | (Job.due() & _is_promised())
    )
    interrupted = select(Job).where(Job.due(), Job.interrupted).order_by(Job.id)
    if crew := session.execute(gathering.order_by(is_running.desc(), Job.id)).first():
        job_id, is_recruiting = crew
        if not is_recruiting:
            yield interrupted
            yield select(Job).where(Job.due(), Job.id == job_id)
        return
    yield interrupted
    lines = Shares(session).line_up(session, Job.due())
    promised = select(Job).where(Job.due(), _is_promised()).order_by(Job.id)
    if projects := set(session.scalars(promised.with_only_columns(Job.project))):
        # A project that swaps one of its jobs for another must not keep quick work waiting.
        for line in takewhile(lambda line: line.project not in projects, lines):
            if line.lane in QUICK_LANES:
                yield fairness.select_line(line, Job.due())
        yield promised
    for line in lines:
        yield fairness.select_line(line, Job.due())


def _lock_overdue(session: Session) -> Job | None:
    """Hold a job that lost its worker, or one that is still short of the crew it was promised."""
    due = select(Job).where(Job.due(IDLE_PICKUP_SECONDS))
    if lost := _lock_first(session, due.where(Job.interrupted, ~_is_promised())):
        return lost
    # A crew takes its workers from one job at a time, so that no more step aside than it needs.
    paused = Job.room_made_at < DatabaseNow() - IDLE_PICKUP_SECONDS
    job = _lock_first(session, due.where(_is_promised(), Job.workers_needed > 1, paused))
    return job if job and _lacks_workers(session, job) else None


def _lock_more_deserving(
    session: Session, job: Job, stint: Stint, slice_seconds: float
) -> Job | None:
    """A job gets a full turn, unless a newcomer would wait for that."""
    unserved = Job.due(IDLE_PICKUP_SECONDS) & ~_is_promised()
    if job.study is not None:  # A study gains nothing by swapping one trial for another.
        unserved &= Job.study.is_distinct_from(job.study)
    shares, holder = Shares(session), fairness.line_of(session, job)
    may_cut = stint.is_worthwhile or job.turns_cut_short < MOST_CUTS
    for line in shares.line_up(session, unserved):
        if not shares.outranks(line, holder):
            continue
        if (first := _lock_first(session, fairness.select_line(line, unserved))) is None:
            continue
        is_newcomer = first.attempt == 0 and shares.of_line[line].seconds < slice_seconds
        full_turn = max(
            OVERHEADS_IN_A_TURN * stint.overhead_seconds,
            min(first.run_seconds, LONGEST_TURN_SLICES * slice_seconds),
        )
        if stint.seconds >= full_turn or (is_newcomer and may_cut and _is_urgent(line, holder)):
            return first
    return None


def _is_urgent(line: Line, holder: Line) -> bool:
    return line.project != holder.project or (line.lane in QUICK_LANES and line != holder)


def _is_promised() -> ColumnElement[bool]:
    """A promise of one worker soon lapses. One of a crew holds until the crew is gathered."""
    lately = Job.room_made_at > DatabaseNow() - HAND_OVER_SECONDS
    return lately | ((Job.room_made_at > 0) & (Job.workers_needed > 1))


def _lacks_workers(session: Session, job: Job) -> bool:
    if job.workers_needed == 1:
        return False
    live = presence.live_workers(session)
    return sum(each.job is None for each in live) < min(job.workers_needed, len(live))


def _any_job(session: Session, *conditions: ColumnElement[bool]) -> bool:
    return bool(session.scalar(select(exists().where(*conditions))))


def _lock_first(session: Session, query: Select[Job]) -> Job | None:
    return session.scalar(query.limit(1).with_for_update(of=Job, skip_locked=True))
