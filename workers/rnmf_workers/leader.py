"""Claiming a job and seeing it through."""

import logging
import random
from contextlib import ExitStack

import redis
from sqlalchemy import select
from sqlalchemy.orm import Session

from rnmf.core.errors import LimitError
from rnmf.core.factorization import Factorization
from rnmf.engine.control import Stopped
from rnmf.engine.exchange import Alone
from rnmf.problem.definition import Problem
from rnmf_service.pulse import pulse
from rnmf_service.sizing import crew_size, fewest_workers, fits
from rnmf_service.store import presence, queue
from rnmf_service.store.database import DatabaseNow
from rnmf_service.store.models import encode_model, save_model
from rnmf_service.store.queue_tables import Job
from rnmf_service.store.studies import measure_trial
from rnmf_workers.attempt import Attempt
from rnmf_workers.crew import Crew
from rnmf_workers.runner import Runner
from rnmf_workers.steward import Steward

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.4
OVERSIZED_LEASES = 8
"""How long a job waits, in leases, for workers with enough memory to start or come back."""


def work_off(runner: Runner) -> None:
    """Lead jobs, one after another, until none is due."""
    while not runner.stopping.is_set():
        with runner.store.write() as session:
            claim = queue.claim_next(session, runner.settings.lease_seconds)
            if claim is None:
                return
            presence.assign(session, runner.id, claim.job, member=0)
        lead(Attempt(runner, claim))


def lead(attempt: Attempt) -> None:
    runner, steward = attempt.runner, Steward(attempt)
    # The crew is left last, or the helpers would report a lost leader in place of the true cause.
    with ExitStack() as scope, attempt.accounted_for(), pulse(steward.beat, BEAT_SECONDS):
        problem = attempt.problem()
        wanted = attempt.job.workers or problem.useful_crew(runner.threads)

        def size_on_offer(helpers: list[int]) -> int:
            others = helpers + runner.idle_memories()
            return crew_size(problem, wanted, runner.memory_bytes, others)

        crew, helpers = _gather(attempt, problem, size_on_offer([]), scope)
        if not fits(problem, [runner.memory_bytes, *helpers]):
            _wait_for_memory(attempt, problem)
            return
        size = 1 + len(helpers)
        attempt.write(lambda _, job: _note_start(job, size))
        log.info("leading a crew of %d", size)
        if crew is not None:
            crew.begin(size)
        steward.crew = crew
        steward.could_grow = lambda: size_on_offer(helpers) > size
        try:
            model = attempt.fit(problem, crew.exchange if crew else Alone(), steward)
        except Stopped:
            attempt.write(lambda _, job: queue.requeue(job))
            log.info("the job goes back to the queue with a checkpoint")
        else:
            assert model is not None
            _finish(attempt, steward, problem, model)


def _gather(
    attempt: Attempt, problem: Problem, size: int, scope: ExitStack
) -> tuple[Crew | None, list[int]]:
    """Give the crew and its helpers' memories, or neither if the leader is to work alone."""
    if size == 1:
        return None, []
    crew = Crew(attempt.runner, attempt.job.id, attempt.job.attempt, scope)
    try:
        helpers = crew.recruit(size, problem.memory_bytes(size))
    except redis.RedisError as error:
        log.warning("no crew can be formed without Redis: %s", error)
        helpers = []
    if not helpers:
        scope.close()
    return crew if helpers else None, helpers


def _note_start(job: Job, size: int) -> None:
    job.workers_used = size
    job.oversized_since = None


def _wait_for_memory(attempt: Attempt, problem: Problem) -> None:
    """Try again shortly, unless all the workers there are have long been too few."""
    runner = attempt.runner
    memories = [runner.memory_bytes, *(live.worker.memory_bytes for live in runner.peers())]
    try:
        fewest_workers(problem, memories)
        refusal = None
    except LimitError as error:
        refusal = error

    def postpone(session: Session, job: Job) -> None:
        now = session.scalars(select(DatabaseNow())).one()
        job.oversized_since = since = (job.oversized_since or now) if refusal else None
        if since is not None and now - since > OVERSIZED_LEASES * runner.settings.lease_seconds:
            queue.fail(session, job, str(refusal))
        else:
            # The jitter keeps two large jobs from taking half the workers each, time after time.
            queue.requeue(job, random.uniform(1, 3) * runner.settings.slice_seconds)

    attempt.write(postpone)
    log.info("too few workers are free to hold the job")


def _finish(attempt: Attempt, steward: Steward, problem: Problem, model: Factorization) -> None:
    outcome, keeps_model = measure_trial(attempt.runner.store, attempt.job, problem, model)
    encoded = encode_model(attempt.job, model) if keeps_model else None

    def store_result(session: Session, job: Job) -> None:
        steward.record(session, job)
        job.model = save_model(session, encoded) if encoded else None
        job.warnings = list(dict.fromkeys([*job.warnings, *model.warnings]))
        queue.succeed(session, job, outcome)

    attempt.write(store_result)
    log.info("the job succeeded", extra={"seconds": round(attempt.claim.seconds, 3)})
