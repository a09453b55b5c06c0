"""The leader's heartbeat: it renews the lease, and decides when a fit checkpoints or stops."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict

from sqlalchemy.orm import Session

from rnmf.core.arrays import Arrays
from rnmf.core.steps import Step
from rnmf.engine.control import Decision, Progress, Stopped
from rnmf.engine.exchange import Alone, Exchange
from rnmf_service.store import checkpoints, dispatch, queue
from rnmf_service.store.job_tables import Job
from rnmf_workers.attempt import Attempt
from rnmf_workers.crew import Crew
from rnmf_workers.shares import ShareKeeper

OVERHEAD = 0.1
"""The most time that checkpoints, or starting again with a larger crew, may take."""
SETTING_UP = Step("setting up", 0, 0)


class Heartbeat(ShareKeeper):
    """`beat` runs on a thread of its own and does all the I/O, so `review` only reads flags."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self.crew: Crew | None = None
        self.could_grow: Callable[[], bool] = lambda: False
        self.helpers_wanted = 0
        """How many more workers the job has a use for."""
        self._worker = attempt.worker
        self._settings = attempt.worker.settings
        self._progress: Progress | None = None
        self._step: Step | None = SETTING_UP
        self._setup_seconds = math.inf
        self._saving_seconds = 0.0
        self._sharing_since: float | None = None
        self._checkpoint_at = time.monotonic() + self._settings.checkpoint_seconds
        self._stepping_aside = False
        self._workers_needed = 1

    @property
    def exchange(self) -> Exchange:
        return self.crew.exchange if self.crew else Alone()

    def review(self, progress: Progress) -> Decision:
        if self._progress is None:
            self._setup_seconds = self._attempt.claim.seconds
        self._progress, self._step = progress, None
        if self._worker.superseded_at is not None:
            return Decision.CANCEL
        if self.must_let_go():
            return Decision.SUSPEND
        return Decision.CHECKPOINT if time.monotonic() >= self._checkpoint_at else Decision.CONTINUE

    def review_step(self, step: Step) -> None:
        """A set-up or an answer can be left at any step, since doing it again gives the same."""
        self._step = step
        if self._worker.superseded_at is not None:
            raise Stopped(Decision.CANCEL)
        is_finishing = self._progress is not None and self._progress.stage == "fit"
        if not is_finishing and self.must_let_go():
            raise Stopped(Decision.SUSPEND)

    def must_let_go(self) -> bool:
        helper_is_stopping = self.crew is not None and self.crew.member_is_stopping
        return self._stepping_aside or helper_is_stopping or self._worker.stopping.is_set()

    def put_back(self, _: Session, job: Job) -> None:
        self.record_progress(job)
        queue.step_aside(job, self._stint(), self._workers_needed)

    def save_share(self, member: int, share: Arrays) -> bool:
        self._sharing_since = time.monotonic()
        return super().save_share(member, share)

    def save(self, checkpoint: Arrays) -> None:
        store, claim = self._worker.store, self._attempt.claim

        def commit_whole() -> None:
            with checkpoints.replace_checkpoint(store, claim.job.id, checkpoint) as session:
                self.record_progress(queue.hold_job(session, claim))

        def commit_shares() -> None:
            with store.write() as session:
                self.record_progress(queue.hold_job(session, claim))
                checkpoints.commit_shares(session, self._draft, checkpoint)

        started = time.monotonic()
        if self._sharing_since is None:
            self._write(commit_whole)
            self._plan_checkpoint(started)
        elif self._write(commit_shares):
            self._plan_checkpoint(self._sharing_since)
        else:
            self.drop_shares()

    def drop_shares(self) -> None:
        self._attempt.drop_drafts()
        self._plan_checkpoint(self._sharing_since or time.monotonic())

    def _plan_checkpoint(self, last_began: float) -> None:
        self._saving_seconds, self._sharing_since = time.monotonic() - last_began, None
        pause = max(self._settings.checkpoint_seconds, self._saving_seconds / OVERHEAD)
        self._checkpoint_at = time.monotonic() + pause

    def record_progress(self, job: Job) -> None:
        """Renew the lease, and say how far the fit has come."""
        queue.renew_lease(job, self._settings.lease_seconds)
        waited = self.crew.exchange.waited_seconds if self.crew else 0
        progress = asdict(self._progress) if self._progress else None
        step = queue.AWAITING_SPACE if self._attempt.awaits_space else self._step
        queue.record_progress(
            job,
            progress,
            step._asdict() if step else None,
            self._attempt.job.barrier_seconds + waited,
        )

    def beat(self) -> None:
        try:
            with self._worker.store.write() as session:
                job = queue.hold_job(session, self._attempt.claim)
                self.record_progress(job)
                if job.run_seconds > (limit := self._settings.max_run_seconds):
                    reason = f"it ran past the limit of {limit:g} s (RNMF_MAX_RUN_SECONDS)"
                    queue.fail_job(session, job, f"{reason}; lower max_iter or raise tol")
                elif not self._stepping_aside:
                    self._stepping_aside = self._turn_is_over(session, job)
        except queue.SupersededError:
            self._worker.superseded_at = self._worker.superseded_at or time.monotonic()

    def _stint(self) -> dispatch.Stint:
        overhead = self._setup_seconds + self._saving_seconds
        return dispatch.Stint(self._attempt.claim.seconds, overhead)

    def _turn_is_over(self, session: Session, job: Job) -> bool:
        stint, least = self._stint(), self._settings.slice_seconds
        if dispatch.make_room(session, job, stint, least):
            return True
        worth_restarting = stint.seconds > max(least, self._setup_seconds / OVERHEAD)
        if not worth_restarting:
            return False
        if self.helpers_wanted and (owed := dispatch.count_owed(session, job.project)):
            self._workers_needed = (job.workers_used or 1) + min(owed, self.helpers_wanted)
            return True
        return not queue.count_due(session) and self.could_grow()
