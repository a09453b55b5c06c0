"""Submitting and cancelling studies, and measuring their trials."""

from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from rnmf.core.errors import LimitError
from rnmf.core.factorization import Factorization
from rnmf.problem.definition import Problem
from rnmf.studies.plan import Outcome, Plan, Trial
from rnmf.studies.request import StudyRequest
from rnmf.studies.trial_scores import measure
from rnmf_service.store import queue, resources, trials
from rnmf_service.store.database import Store
from rnmf_service.store.jobs import check_inputs, check_memory, check_room
from rnmf_service.store.models import load_factors
from rnmf_service.store.problems import sources_of
from rnmf_service.store.queue_tables import UNFINISHED, Job
from rnmf_service.store.resources import Filing
from rnmf_service.store.study_tables import StoredStudy, StoredTrial


class TrialResult(NamedTuple):
    outcome: Outcome | None
    keeps_model: bool


def submit_study(
    store: Store, filing: Filing, request: StudyRequest, **inputs: str | None
) -> StoredStudy:
    """Check a study over the ids of its inputs, and queue its first trials."""
    study = filing.new(StoredStudy, **inputs)
    with store.read() as session:
        check_inputs(session, study)
    plan = Plan.define(request, *sources_of(store, study), lambda each: check_memory(store, each))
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
        trials.advance(session, resources.add(session, study))
    return study


def cancel_study(session: Session, study_id: str) -> None:
    """End a study and its unfinished trials, unless it has ended."""
    open_jobs = select(Job.id).where(Job.study == study_id, Job.unfinished()).order_by(Job.id)
    # Jobs are locked before their study, as when a trial ends, or the two could deadlock.
    session.execute(open_jobs.with_for_update())
    study = session.get(StoredStudy, study_id, with_for_update=True, populate_existing=True)
    if study is not None and study.status in UNFINISHED:
        trials.end(study, "cancelled")
        session.flush()
        for job_id in session.scalars(open_jobs).all():
            queue.cancel(session, job_id)


def measure_trial(store: Store, job: Job, problem: Problem, model: Factorization) -> TrialResult:
    """Measure a job's model for its study, if it has one. Call this outside any transaction."""
    if job.study is None:
        return TrialResult(None, keeps_model=True)
    query = select(StoredTrial.trial, StoredStudy.model).join(StoredStudy)
    with store.read() as session:
        row = session.execute(query.where(StoredTrial.job == job.id)).first()
    if row is None:
        raise queue.SupersededError
    trial = Trial.model_validate(row.trial)
    refit = load_factors(store, row.model) if row.model else None
    return TrialResult(measure(trial, problem, model, refit), trial.stage == "refit")
