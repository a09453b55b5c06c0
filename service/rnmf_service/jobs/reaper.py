"""Keeps the queue moving when workers or wake-ups are lost. Any number may run at once."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rnmf_service.jobs.broker import Wakeups
from rnmf_service.processes import pulse
from rnmf_service.store import chunks, presence, queue, space
from rnmf_service.store.database import Store

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25
LONGEST_BACKOFF_SECONDS = 4
TIDY_SECONDS = 600
SPACE_SECONDS = 5
LOST_LEADER = "its worker died or stalled, perhaps for lack of memory"


@contextmanager
def run_reaper(store: Store, seconds: float = SWEEP_SECONDS) -> Iterator[None]:
    def tend_space() -> None:
        space.tend(store)

    with (
        closing(Wakeups(store.settings)) as wakeups,
        pulse(Reaper(store, wakeups).sweep, seconds),
        pulse(tend_space, SPACE_SECONDS),
    ):
        yield


class Reaper:
    def __init__(self, store: Store, wakeups: Wakeups) -> None:
        self._store = store
        self._wakeups = wakeups
        self._last_contact = self._contact_since = time.monotonic()
        self._next_wakeup = self._next_tidy = 0.0
        self._backoff = SWEEP_SECONDS

    def sweep(self) -> None:
        if self._leases_are_overdue():
            try:
                self.requeue_expired()
            except Exception:  # If this cannot write, nor could the leaders.
                self._contact_since = time.monotonic()
                raise
        self._wake_idle_workers()
        if time.monotonic() >= self._next_tidy:
            self._next_tidy = time.monotonic() + TIDY_SECONDS
            self.tidy()

    def requeue_expired(self) -> None:
        with self._store.write() as session:
            for job in queue.lock_expired(session):
                log.warning("the lease ran out", extra={"job_id": job.id, "attempt": job.attempt})
                queue.retry_job(session, job, LOST_LEADER, self._store.settings.max_failures)

    def tidy(self) -> None:
        chunks.sweep_drafts(self._store)
        with self._store.write() as session:
            presence.forget_dead(session)

    def _leases_are_overdue(self) -> bool:
        """After the database was out of reach, first give the leaders time to renew."""
        with self._store.read() as session:
            found = queue.any_expired(session)
        now, grace = time.monotonic(), max(1, self._store.settings.lease_seconds / 4)
        if now - self._last_contact > 2 * grace:
            self._contact_since = now
        self._last_contact = now
        return found and now - self._contact_since > grace

    def _wake_idle_workers(self) -> None:
        with self._store.read() as session:
            due = queue.count_due(session)
            idle = presence.count_idle(session) if due else 0
        if not idle:
            self._backoff, self._next_wakeup = SWEEP_SECONDS, 0.0
        elif time.monotonic() >= self._next_wakeup:
            self._wakeups.send(min(due, idle))
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF_SECONDS)
            self._next_wakeup = time.monotonic() + self._backoff
