"""One worker's part in one attempt at a job, and what becomes of the job when that goes wrong."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import redis
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.orm import Session

from rnmf.core.errors import RnmfError
from rnmf.core.factorization import Factorization
from rnmf.engine.control import Supervisor
from rnmf.engine.exchange import Exchange
from rnmf.fitting.solve import solve
from rnmf.problem.definition import Problem
from rnmf_service.logs import log_context
from rnmf_service.store import checkpoints, queue
from rnmf_service.store.fit_inputs import load_problem
from rnmf_service.store.job_tables import Job
from rnmf_service.store.queue import Claim, SupersededError
from rnmf_workers.exchange import MemberLostError
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
Result = TypeVar("Result")


class Attempt:
    def __init__(self, worker: WorkerProcess, claim: Claim) -> None:
        self.worker = worker
        self.claim = claim
        self.job = claim.job

    def load_problem(self) -> Problem:
        return load_problem(self.worker.store, self.job, self.job.method, self.job.params)

    def fit(
        self, problem: Problem, exchange: Exchange, supervisor: Supervisor
    ) -> Factorization | None:
        return solve(
            problem,
            threads=self.worker.threads,
            exchange=exchange,
            supervisor=supervisor,
            checkpoint=checkpoints.load_checkpoint(self.worker.store, self.job.id),
        )

    def change_job(self, change: Callable[[Session, Job], object]) -> None:
        """Change the job in one transaction, unless this attempt has been superseded."""

        def transaction() -> None:
            with self.worker.store.write() as session:
                change(session, queue.hold_job(session, self.claim))

        self.retry_transaction(transaction)

    def retry_transaction(self, transaction: Callable[[], Result]) -> Result:
        """Outlast a restart of the database. The claim's guard makes a repeat harmless."""
        deadline = time.monotonic() + 2 * self.worker.settings.lease_seconds
        while True:
            try:
                return transaction()
            except OperationalError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_SECONDS)

    @contextmanager
    def handle_errors(self) -> Iterator[None]:
        """Turn any error in the block into the job's next state. The first member to do so wins."""
        self.worker.claim = self.claim
        try:
            with log_context(job_id=self.job.id, attempt=self.job.attempt):
                try:
                    yield
                except SupersededError:
                    log.info("the job was cancelled or went to another crew")
                except Exception as error:
                    with suppress(SupersededError):
                        self._record_error(error)
        finally:
            self.worker.claim = self.worker.superseded_at = None

    def _record_error(self, error: Exception) -> None:
        if isinstance(error, RnmfError):
            self.change_job(lambda session, job: queue.fail_job(session, job, str(error)))
            log.info("the job failed: %s", error)
        elif isinstance(error, redis.ConnectionError | redis.TimeoutError):
            self.change_job(lambda _, job: queue.requeue_job(job))
            log.warning("the job goes back to the queue, as Redis was lost: %s", error)
        else:
            cause, most = _describe_fault(error), self.worker.settings.max_failures
            self.change_job(lambda session, job: queue.retry_job(session, job, cause, most))
            log.warning("the attempt ended because %s", cause, exc_info=error)


def _describe_fault(error: Exception) -> str:
    """Callers read this, so details that may name hosts or files stay in the log."""
    if isinstance(error, MemberLostError):
        return "a worker of its crew died or stalled, perhaps for lack of memory"
    if isinstance(error, MemoryError):
        return "a worker ran out of memory"
    where = "the database" if isinstance(error, SQLAlchemyError) else "a worker"
    return f"{where} reported {type(error).__name__}; the workers' logs say more"
