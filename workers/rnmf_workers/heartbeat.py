"""The leader's heartbeat: it renews the lease, and decides when a fit checkpoints or stops."""

import time
from collections.abc import Callable
from dataclasses import asdict

from sqlalchemy.orm import Session

from rnmf.core.arrays import Arrays
from rnmf.engine.control import Decision, Progress, Supervisor
from rnmf_service.store import checkpoints, queue
from rnmf_service.store.job_tables import Job
from rnmf_workers.attempt import Attempt
from rnmf_workers.crew import Crew

OVERHEAD = 0.1
"""The most time that checkpoints, or starting again with a larger crew, may take."""


class Heartbeat(Supervisor):
    """`beat` runs on a thread of its own and does all the I/O, so `review` only reads flags."""

    def __init__(self, attempt: Attempt) -> None:
        self.crew: Crew | None = None
        self.could_grow: Callable[[], bool] = lambda: False
        self._attempt = attempt
        self._worker = attempt.worker
        self._settings = attempt.worker.settings
        self._progress: Progress | None = None
        self._setup_seconds: float | None = None
        self._checkpoint_at = time.monotonic() + self._settings.checkpoint_seconds
        self._stepping_aside = False

    def review(self, progress: Progress) -> Decision:
        self._progress = progress
        if self._setup_seconds is None:
            self._setup_seconds = self._attempt.claim.seconds
        if self._worker.superseded_at is not None:
            return Decision.CANCEL
        helper_is_stopping = self.crew is not None and self.crew.member_is_stopping
        if self._stepping_aside or helper_is_stopping or self._worker.stopping.is_set():
            return Decision.SUSPEND
        return Decision.CHECKPOINT if time.monotonic() >= self._checkpoint_at else Decision.CONTINUE

    def save(self, checkpoint: Arrays) -> None:
        def transaction() -> None:
            claim = self._attempt.claim
            with checkpoints.replace_checkpoint(
                self._worker.store, claim.job.id, checkpoint
            ) as session:
                self.record_progress(queue.hold_job(session, claim))

        started = time.monotonic()
        self._attempt.retry_transaction(transaction)
        now = time.monotonic()
        self._checkpoint_at = now + max(
            self._settings.checkpoint_seconds, (now - started) / OVERHEAD
        )

    def record_progress(self, job: Job) -> None:
        """Renew the lease, and say how far the fit has come."""
        queue.renew_lease(job, self._settings.lease_seconds)
        waited = self.crew.exchange.waited_seconds if self.crew else 0
        progress = asdict(self._progress) if self._progress else None
        queue.record_progress(job, progress, self._attempt.job.barrier_seconds + waited)

    def beat(self) -> None:
        try:
            with self._worker.store.write() as session:
                job = queue.hold_job(session, self._attempt.claim)
                self.record_progress(job)
                if job.run_seconds > (limit := self._settings.max_run_seconds):
                    reason = f"it ran past the limit of {limit:g} s (RNMF_MAX_RUN_SECONDS)"
                    queue.fail_job(session, job, f"{reason}; lower max_iter or raise tol")
                elif not self._stepping_aside:
                    self._stepping_aside = self._slice_is_over(session, job)
        except queue.SupersededError:
            self._worker.superseded_at = self._worker.superseded_at or time.monotonic()

    def _slice_is_over(self, session: Session, job: Job) -> bool:
        seconds, least = self._attempt.claim.seconds, self._settings.slice_seconds
        if self._setup_seconds is None or seconds < max(least, 2 * self._setup_seconds):
            return False
        if queue.make_room(session, job, least):
            return True
        worth_restarting = self._setup_seconds < OVERHEAD * seconds
        return worth_restarting and not queue.count_due(session) and self.could_grow()
