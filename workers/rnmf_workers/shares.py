"""A member's own share of its crew's checkpoints."""

import logging
from collections.abc import Callable

from rnmf.core.arrays import Arrays
from rnmf.engine.control import Supervisor
from rnmf_service.store import checkpoints, queue
from rnmf_workers.attempt import Attempt

log = logging.getLogger(__name__)


class ShareKeeper(Supervisor):
    """All that a helper's fit needs of a supervisor."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._draft = checkpoints.Draft(attempt.job.id, attempt.job.attempt, 0)

    def save_share(self, member: int, share: Arrays) -> bool:
        self._draft = draft = self._draft._replace(number=self._draft.number + 1)
        store, hold = self._attempt.worker.store, self._attempt.hold_job
        return self._write(lambda: checkpoints.save_share(store, draft, member, share, hold))

    def load_share(self, member: int) -> Arrays:
        job = self._attempt.job
        with self._attempt.worker.store.read() as session:
            share = checkpoints.load_share(session, job.id, member)
            # A stalled member could otherwise go on with a share of a later attempt's.
            queue.share_claim(session, job.id, job.attempt)
        return share

    def _write(self, transaction: Callable[[], None]) -> bool:
        """Say whether the disk had room."""
        if not (has_room := self._attempt.finds_room(transaction)):
            log.warning("the disk is full, so the last checkpoint stands")
        return has_room
