"""Checking a request for a fit, a refit or a study, and putting it in the queue."""

from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy.orm import Session

from rnmf.core.errors import InputError, LimitError
from rnmf.fitting.refit import refit_inputs, refit_params
from rnmf.params import SIDE_INPUTS, method_named
from rnmf.problem.definition import Problem
from rnmf.studies.plan import Plan
from rnmf.studies.request import StudyRequest
from rnmf_service.jobs.sizing import fewest_workers, memory_for_workers
from rnmf_service.settings import Settings
from rnmf_service.store import presence, queue, resources, space, trials
from rnmf_service.store.database import Store, take_turns
from rnmf_service.store.errors import QueueFullError
from rnmf_service.store.fit_inputs import check_inputs, load_inputs, load_problem
from rnmf_service.store.job_tables import Job, StoredStudy
from rnmf_service.store.resources import Filing, find
from rnmf_service.store.tables import (
    Document,
    StoredDataset,
    StoredModel,
)

SMALL_WORK = 2e9
"""Cells x rank x iterations that one core gets through in about a second."""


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
        problem = load_problem(store, job, job.method, job.params)
    except InputError as error:
        settings = {*accepted.model_fields, *job.params}
        error.fields = {
            f"params.{path}" if path.split(".")[0] in settings else path: why
            for path, why in error.fields.items()
        }
        raise
    job.params = problem.params.model_dump(mode="json")
    job.warnings = list(problem.warnings)
    work = problem.data.cell_count * problem.largest_rank * problem.params.max_iter
    job.is_small = work <= SMALL_WORK
    return JobPlan(job, problem.memory_bytes(1), check_memory(store, problem))


def submit_job(store: Store, filing: Filing, **columns: Any) -> Job:
    """Check a job and queue it. The caller then sends a wake-up."""
    job = plan_job(store, filing, **columns).job
    with store.write() as session:
        check_inputs(session, job)
        check_room(session, store.settings, job.project)
        return queue.enqueue_job(session, job)


def check_room(session: Session, settings: Settings, project: str, count: int = 1) -> None:
    """Refuse `count` more jobs if the project would then have too many waiting."""
    space.require_room_for_work(session)
    take_turns(session, f"queue of {project}")
    if (waiting := queue.count_queued(session, project)) + count > settings.max_queued_jobs:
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
    sizes = sizes or [store.settings.worker_memory_bytes or memory_for_workers()] * min(most, 1024)
    return fewest_workers(problem, sorted(sizes, reverse=True)[:most])


def refit_job(
    store: Store, filing: Filing, earlier: StoredModel, changes: Document
) -> tuple[Filing, Document]:
    """Give the filing and columns of a job that starts from `earlier`."""
    with store.read() as session:
        data = find(session, StoredDataset, filing.project, changes["dataset"], field="dataset")
    try:
        params = refit_params(earlier.params, changes.get("params", {}))
    except InputError as error:
        raise InputError(str(error), "params.rank") from None
    before = {"graph": earlier.graph, "membership": earlier.membership}
    brought = {role: getattr(data, role) for role in SIDE_INPUTS}
    columns: Document = refit_inputs(earlier.method, before, brought)
    columns |= {**changes, "method": earlier.method, "params": params, "init": earlier.id}
    kept = replace(filing, name=filing.name or earlier.name, tags=filing.tags or earlier.tags)
    return kept, columns


def submit_study(
    store: Store, filing: Filing, request: StudyRequest, **inputs: str | None
) -> StoredStudy:
    """Check a study over the ids of its inputs, and queue its first trials."""
    study = filing.new(StoredStudy, **inputs)
    with store.read() as session:
        check_inputs(session, study)
    plan = Plan.define(request, *load_inputs(store, study), lambda each: check_memory(store, each))
    at_once, most = len(plan.candidates) * request.splits, store.settings.max_queued_jobs
    if at_once > most:
        raise LimitError(
            f"this study needs {at_once:,} trials, and a project may have {most:,} jobs waiting; "
            "ask for fewer candidates or splits",
            "splits",
        )
    study.plan, study.trials_total = plan.model_dump(mode="json"), plan.trial_count
    with store.write() as session:
        check_inputs(session, study)
        check_room(session, store.settings, study.project, at_once)
        trials.advance_study(session, resources.add(session, study))
    return study
