"""Claiming a job and seeing it through."""

import logging
import random
from contextlib import ExitStack

import redis
from sqlalchemy.orm import Session

from rnmf.core.errors import LimitError
from rnmf.core.factorization import Factorization
from rnmf.core.steps import watch_steps
from rnmf.engine.control import Stopped
from rnmf.expectation.threads import limit_threads
from rnmf.problem.definition import Problem
from rnmf.studies.plan import Outcome
from rnmf.studies.trial_scores import run_trial
from rnmf_service.jobs.answers import prepare_answer
from rnmf_service.jobs.sizing import crew_size, fewest_workers, fits_in_memory
from rnmf_service.processes import pulse
from rnmf_service.store import presence, queue
from rnmf_service.store.job_tables import Job
from rnmf_service.store.trials import load_trial
from rnmf_workers.attempt import Attempt
from rnmf_workers.crew import Crew
from rnmf_workers.heartbeat import Heartbeat
from rnmf_workers.result import Result
from rnmf_workers.servers import listed_urls
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.4
OVERSIZED_LEASES = 8
"""How long a job waits, in leases, for workers with enough memory to start or come back."""


class _TooFewWorkersError(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def lead_due_jobs(worker: WorkerProcess) -> None:
    """Lead jobs, one after another, until none is due."""
    while not worker.stopping.is_set():
        with worker.store.write() as session:
            claim = queue.claim_next_job(session, worker.settings.lease_seconds)
            if claim is None:
                return
            presence.assign_job(session, worker.id, claim.job, member=0)
        lead_job(Attempt(worker, claim))


def lead_job(attempt: Attempt) -> None:
    """Run a claimed job until it ends or goes back to the queue."""
    heartbeat = Heartbeat(attempt)
    # The crew is left last, or the helpers would report a lost leader in place of the true cause.
    with (
        ExitStack() as scope,
        attempt.handle_errors(),
        pulse(heartbeat.beat, BEAT_SECONDS),
        watch_steps(heartbeat.review_step),
        limit_threads(attempt.worker.threads),
    ):
        try:
            if attempt.job.is_answer:
                prepare_answer(attempt.worker.store, attempt.claim)
            elif attempt.job.study is None:
                share = _fit_with_crew(attempt, heartbeat, scope)[1]
                _store_result(attempt, heartbeat, Result(attempt, heartbeat.exchange, share))
            else:
                _lead_trial(attempt, heartbeat, scope)
        except Stopped:
            attempt.change_job(heartbeat.put_back)
            log.info("the job steps aside")
        except _TooFewWorkersError as shortage:
            _wait_for_memory(attempt, shortage.problem)


def _lead_trial(attempt: Attempt, heartbeat: Heartbeat, scope: ExitStack) -> None:
    if (found := load_trial(attempt.worker.store, attempt.job)) is None:
        raise queue.SupersededError
    trial, refit = found
    result = None

    def fit() -> tuple[Problem, Factorization]:
        nonlocal result
        problem, share = _fit_with_crew(attempt, heartbeat, scope)
        result = Result(attempt, heartbeat.exchange, share)
        return problem, attempt.retry_transaction(result.whole_model, heartbeat.must_let_go)

    outcome, model = run_trial(trial, fit, refit)
    if reason := outcome.error:
        attempt.change_job(lambda session, job: queue.fail_job(session, job, reason, outcome))
        log.info("the trial failed: %s", reason)
    else:
        _store_result(attempt, heartbeat, result if model else None, outcome)


def _fit_with_crew(
    attempt: Attempt, heartbeat: Heartbeat, scope: ExitStack
) -> tuple[Problem, Factorization]:
    if attempt.job.attempt > 1:
        attempt.drop_drafts()
    worker, problem = attempt.worker, attempt.load_problem()
    servers = len(listed_urls(worker.settings)) or 1
    wanted = attempt.job.workers or problem.useful_crew(worker.threads, servers)

    def size_on_offer(helpers: list[int], wanted: int) -> int:
        others = helpers + worker.idle_memories()
        return crew_size(problem, wanted, worker.memory_bytes, others)

    # Idle workers may join for the search, but only the fit is worth a new start with more.
    at_first = attempt.job.workers or max(wanted, problem.useful_searchers(worker.threads))
    wanted = min(wanted, problem.largest_crew)
    crew, helpers = _gather_crew(attempt, problem, size_on_offer([], at_first), scope)
    if not fits_in_memory(problem, [worker.memory_bytes, *helpers]):
        raise _TooFewWorkersError(problem)
    size = 1 + len(helpers)
    attempt.change_job(lambda _, job: queue.record_crew(job, size))
    log.info("leading a crew of %d", size)
    if crew is not None:
        crew.announce_roster(size)
    heartbeat.crew = crew
    if wanted > size:
        everyone = [live.worker.memory_bytes for live in worker.peers()]
        most = crew_size(problem, wanted, worker.memory_bytes, everyone)
        heartbeat.helpers_wanted = max(0, most - size)
    heartbeat.could_grow = lambda: size_on_offer(helpers, wanted) > size
    model = attempt.fit(problem, heartbeat.exchange, heartbeat)
    assert model is not None
    return problem, model


def _gather_crew(
    attempt: Attempt, problem: Problem, size: int, scope: ExitStack
) -> tuple[Crew | None, list[int]]:
    """Give the crew and its helpers' memories, or neither if the leader is to work alone."""
    if size == 1:
        return None, []
    crew = Crew(attempt.worker, attempt.job.id, attempt.job.attempt, scope)
    try:
        helpers = crew.recruit_helpers(size, problem.memory_bytes(size))
    except redis.RedisError as error:
        log.warning("no crew can be formed without Redis: %s", error)
        helpers = []
    if not helpers:
        scope.close()
    return crew if helpers else None, helpers


def _wait_for_memory(attempt: Attempt, problem: Problem) -> None:
    """Try again shortly, unless all the workers there are have long been too few."""
    worker = attempt.worker
    memories = [worker.memory_bytes, *(live.worker.memory_bytes for live in worker.peers())]
    try:
        need: int | str = fewest_workers(problem, memories)
    except LimitError as error:
        need = str(error)
    # The jitter keeps two large jobs from taking half the workers each, time after time.
    delay = random.uniform(1, 3) * worker.settings.slice_seconds
    patience = OVERSIZED_LEASES * worker.settings.lease_seconds
    attempt.change_job(lambda session, job: queue.postpone_job(session, job, delay, need, patience))
    log.info("too few workers are free to hold the job")


def _store_result(
    attempt: Attempt,
    heartbeat: Heartbeat,
    result: Result | None,
    outcome: Outcome | None = None,
) -> None:
    encoded = attempt.retry_transaction(result.encode, heartbeat.must_let_go) if result else None

    def complete(session: Session, job: Job) -> None:
        heartbeat.record_progress(job)
        queue.complete_job(session, job, encoded, outcome)

    attempt.change_job(complete, gives_up=heartbeat.must_let_go)
    log.info("the job succeeded", extra={"seconds": round(attempt.claim.seconds, 3)})
