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
from rnmf_service.store import checkpoints, chunks, queue, space
from rnmf_service.store.errors import DISK_FULL, is_disk_full
from rnmf_service.store.fit_inputs import load_problem
from rnmf_service.store.job_tables import Job
from rnmf_service.store.queue import Claim, SupersededError
from rnmf_workers.exchange import MemberLostError
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
SPACE_LEASES = 4
"""How long a job that found the disk full leaves the workers to others, in leases."""
Result = TypeVar("Result")


class Attempt:
    def __init__(self, worker: WorkerProcess, claim: Claim) -> None:
        self.worker = worker
        self.claim = claim
        self.job = claim.job
        self.awaits_space = False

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

    def hold_job(self, session: Session) -> str:
        return queue.hold_job(session, self.claim).id

    def finds_room(self, transaction: Callable[[], None]) -> bool:
        """Write something, unless the disk is full."""
        try:
            self.retry_transaction(transaction, gives_up=lambda: True)
        except Exception as error:
            if not is_disk_full(error):
                raise
            return False
        return True

    def drop_drafts(self) -> None:
        """Remove the shares that no crew of this job committed."""

        def transaction() -> None:
            with space.write_to_free(self.worker.store, is_asked_for=False) as session:
                chunks.drop_drafts(session, self.hold_job(session))

        self.finds_room(transaction)

    def change_job(
        self, change: Callable[[Session, Job], object], gives_up: Callable[[], bool] | None = None
    ) -> None:
        """Change the job in one transaction, unless this attempt has been superseded."""

        def transaction() -> None:
            with self.worker.store.write() as session:
                change(session, queue.hold_job(session, self.claim))

        self.retry_transaction(transaction, gives_up or self.worker.stopping.is_set)

    def retry_transaction(
        self, transaction: Callable[[], Result], gives_up: Callable[[], bool]
    ) -> Result:
        """Outlast a restart of the database, and a full disk until `gives_up` says otherwise.

        The claim's guard makes a repeat harmless.
        """
        patience = 2 * self.worker.settings.lease_seconds
        deadline = time.monotonic() + patience
        while True:
            try:
                result, self.awaits_space = transaction(), False
                return result
            except (OperationalError, OSError) as error:
                if is_disk_full(error) and not gives_up():
                    self.awaits_space, deadline = True, time.monotonic() + patience
                elif (
                    is_disk_full(error) or isinstance(error, OSError) or time.monotonic() > deadline
                ):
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
        elif is_disk_full(error):
            self.drop_drafts()
            self.change_job(self._give_way_to_full_disk)
            log.warning("the attempt ended because the disk is full")
        elif isinstance(error, redis.ConnectionError | redis.TimeoutError):
            self.change_job(lambda _, job: queue.requeue_job(job))
            log.warning("the job goes back to the queue, as Redis was lost: %s", error)
        else:
            cause, most = _describe_fault(error), self.worker.settings.max_failures
            self.change_job(lambda session, job: queue.retry_job(session, job, cause, most))
            log.warning("the attempt ended because %s", cause, exc_info=error)

    def _give_way_to_full_disk(self, session: Session, job: Job) -> None:
        if job.is_answer:  # Its callers would rather know than wait.
            queue.fail_job(session, job, DISK_FULL)
        else:
            queue.await_space(job, SPACE_LEASES * self.worker.settings.lease_seconds)


def _describe_fault(error: Exception) -> str:
    """Callers read this, so details that may name hosts or files stay in the log."""
    if isinstance(error, MemberLostError):
        return "a worker of its crew died or stalled, perhaps for lack of memory"
    if isinstance(error, MemoryError):
        return "a worker ran out of memory"
    where = "the database" if isinstance(error, SQLAlchemyError) else "a worker"
    return f"{where} reported {type(error).__name__}; the workers' logs say more"
