"""A study moves on inside the transactions that start and end its trials.

So nothing waits for a trial, and no crash can fall between a trial's end and its consequences.
"""

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from rnmf.studies.conclusion import conclude
from rnmf.studies.plan import Outcome, Outcomes, Plan, Trial, taken_by
from rnmf.studies.stages import next_trials
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.queue_tables import UNFINISHED, Job
from rnmf_service.store.resources import Filing
from rnmf_service.store.study_tables import StoredStudy, StoredTrial
from rnmf_service.store.tables import INPUT_ROLES


def note_start(session: Session, job: Job) -> None:
    waiting = update(StoredStudy).where(StoredStudy.id == job.study, StoredStudy.status == "queued")
    session.execute(waiting.values(status="running"))


def note_end(session: Session, job: Job, outcome: Outcome | None) -> None:
    """Keep a trial's outcome. The last trial of a stage queues the next or ends the study."""
    study = session.get_one(StoredStudy, job.study, with_for_update=True, populate_existing=True)
    if study.status not in UNFINISHED:
        return
    outcome = outcome or Outcome(error=job.error or "a trial was cancelled")
    session.get_one(StoredTrial, job.id).outcome = outcome.model_dump()
    study.trials_done += 1
    study.model = job.model or study.model
    pending = exists().where(StoredTrial.study == study.id, StoredTrial.outcome.is_(None))
    if not session.scalar(select(pending)):
        advance(session, study)


def advance(session: Session, study: StoredStudy) -> None:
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
            end(study, "succeeded")
    except ValueError as error:
        study.error = str(error)
        end(study, "failed")
        return
    inputs = {role: getattr(study, role) for role in ("graph", *INPUT_ROLES)}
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


def end(study: StoredStudy, status: str) -> None:
    study.status = status
    study.finished_at = DatabaseNow()
