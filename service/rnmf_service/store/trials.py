"""A study moves on inside the transactions that start and end its trials.

So nothing waits for a trial, and no crash can fall between a trial's end and its consequences.
"""

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from rnmf.core.factorization import Factorization
from rnmf.params import FURTHER_INPUTS
from rnmf.studies.conclusion import conclude
from rnmf.studies.plan import Outcome, Outcomes, Plan, Trial, taken_by
from rnmf.studies.stages import next_trials
from rnmf.views import UNFINISHED, Status
from rnmf_service.store.database import DatabaseNow, Store
from rnmf_service.store.job_tables import Job, StoredStudy, StoredTrial
from rnmf_service.store.models import load_factors
from rnmf_service.store.resources import Filing


def load_trial(store: Store, job: Job) -> tuple[Trial, Factorization | None] | None:
    """Give what a job means to its study, and that study's refit so far. None if it is gone."""
    query = select(StoredTrial.trial, StoredStudy.model).join(StoredStudy)
    with store.read() as session:
        row = session.execute(query.where(StoredTrial.job == job.id)).first()
    if row is None:
        return None
    return Trial.model_validate(row.trial), load_factors(store, row.model) if row.model else None


def note_start(session: Session, job: Job) -> None:
    study = update(StoredStudy).where(StoredStudy.id == job.study, StoredStudy.unfinished())
    session.execute(study.values(status=Status.RUNNING, turn_at=DatabaseNow()))


def note_end(session: Session, job: Job, outcome: Outcome | None) -> None:
    """Keep a trial's outcome. The last trial of a stage queues the next or ends the study."""
    study = session.get_one(StoredStudy, job.study, with_for_update=True, populate_existing=True)
    if study.status not in UNFINISHED:
        return
    # A job that was cancelled or lost its workers brings no outcome.
    outcome = outcome or Outcome(error=job.error or "a trial was cancelled")
    session.get_one(StoredTrial, job.id).outcome = outcome.model_dump()
    study.trials_done += 1
    study.model = job.model or study.model
    pending = exists().where(StoredTrial.study == study.id, StoredTrial.outcome.is_(None))
    if not session.scalar(select(pending)):
        advance_study(session, study)


def advance_study(session: Session, study: StoredStudy) -> None:
    """Queue the next stage of a study that has no trial under way, or conclude it."""
    plan = Plan.model_validate(study.plan)
    outcomes: Outcomes = {
        Trial.model_validate(row.trial): Outcome.model_validate(row.outcome)
        for row in session.scalars(select(StoredTrial).where(StoredTrial.study == study.id))
    }
    try:
        trials = next_trials(plan, outcomes)
        if not trials:
            study.result = conclude(plan, outcomes).model_dump()
            end_study(study, Status.SUCCEEDED)
    except ValueError as error:
        study.error = str(error)
        end_study(study, Status.FAILED)
        return
    inputs = {role: getattr(study, role) for role in ("graph", *FURTHER_INPUTS)}
    for trial, params in trials.items():
        method = plan.candidates[trial.candidate].method
        # A model takes its job's name and tags, and only the refit's model is kept.
        naming = (study.name, study.tags) if trial.stage == "refit" else (None, ())
        job = Filing(study.project, *naming).new(
            Job,
            study=study.id,
            method=method,
            params=params,
            workers=1,  # Trials side by side need no barriers. A crew forms only for memory.
            dataset=study.dataset,
            **taken_by(method, inputs),
        )
        session.add_all([job, StoredTrial(job=job.id, study=study.id, trial=trial.model_dump())])


def end_study(study: StoredStudy, status: Status) -> None:
    study.status = status
    study.finished_at = DatabaseNow()
