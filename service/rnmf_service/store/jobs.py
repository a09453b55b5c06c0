"""Checking a request to fit, and putting it in the queue."""

from typing import Any, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rnmf.core.errors import InputError
from rnmf.core.machine import usable_memory
from rnmf.params import method_named
from rnmf.problem.definition import Problem
from rnmf_service.settings import Settings
from rnmf_service.sizing import fewest_workers
from rnmf_service.store import presence, queue
from rnmf_service.store.database import Store, take_turns
from rnmf_service.store.errors import QueueFullError
from rnmf_service.store.problems import problem_of
from rnmf_service.store.queue_tables import Job
from rnmf_service.store.resources import KEEP, Filing, Lock, find
from rnmf_service.store.tables import (
    INPUT_ROLES,
    FitRequest,
    Resource,
    StoredDataset,
    StoredGraph,
    StoredModel,
)

INPUT_TABLES: dict[str, type[Resource]] = {
    **dict.fromkeys(("dataset", *INPUT_ROLES), StoredDataset),
    "graph": StoredGraph,
    "init": StoredModel,
}


class JobPlan(NamedTuple):
    job: Job
    """With its settings resolved, but not stored."""
    memory_bytes: int
    """The peak of one worker that runs it alone."""
    fewest_workers: int


def plan_job(store: Store, filing: Filing, **columns: Any) -> JobPlan:
    """Check a job, given as its method, params, workers and the ids of its inputs."""
    job = filing.new(Job, **columns)
    accepted = method_named(job.method).params
    with store.read() as session:
        check_inputs(session, job, lock=None)
    try:
        problem = problem_of(store, job, job.method, job.params)
    except InputError as error:
        settings = {*accepted.model_fields, *job.params}
        error.fields = {
            f"params.{path}" if path.split(".")[0] in settings else path: why
            for path, why in error.fields.items()
        }
        raise
    job.params = problem.params.model_dump(mode="json")
    job.warnings = list(problem.warnings)
    return JobPlan(job, problem.memory_bytes(1), check_memory(store, problem))


def submit_job(store: Store, filing: Filing, **columns: Any) -> Job:
    """Check a job and queue it. The caller then sends a wake-up."""
    job = plan_job(store, filing, **columns).job
    with store.write() as session:
        check_inputs(session, job)
        check_room(session, store.settings, job.project)
        return queue.enqueue(session, job)


def check_inputs(session: Session, request: FitRequest, lock: Lock = KEEP) -> None:
    """Refuse ids that the project lacks. The rest cannot be deleted before this commits."""
    for field, table in INPUT_TABLES.items():
        if (id := getattr(request, field)) is not None:
            find(session, table, request.project, id, lock, field=field)


def check_room(session: Session, settings: Settings, project: str, count: int = 1) -> None:
    """Refuse `count` more jobs if the project would then have too many waiting."""
    take_turns(session, f"queue of {project}")
    queued = select(func.count()).where(Job.project == project, Job.status == "queued")
    if (waiting := session.scalar(queued) or 0) + count > settings.max_queued_jobs:
        raise QueueFullError(
            f"this project has {waiting:,} jobs waiting and may have "
            f"{settings.max_queued_jobs:,}; try again later, or cancel some"
        )


def check_memory(store: Store, problem: Problem) -> int:
    """Give the fewest workers that can hold a problem, or refuse it if there are not so many."""
    with store.read() as session:
        sizes = [live.worker.memory_bytes for live in presence.live_workers(session)]
    most = problem.largest_crew if store.settings.redis_url else 1
    # With no worker alive to ask, assume that any number like this host may come.
    sizes = sizes or [store.settings.worker_memory_bytes or usable_memory()] * min(most, 1024)
    return fewest_workers(problem, sorted(sizes, reverse=True)[:most])
