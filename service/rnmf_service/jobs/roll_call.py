"""Finding a worker that shares the API's Redis but not its database.

Such a worker would take wake-ups and find no job. So each API's host lists in Redis the workers
that it sees in the database, and a worker looks for itself there.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import redis

from rnmf_service.processes import pulse
from rnmf_service.redis_options import connect
from rnmf_service.settings import Settings
from rnmf_service.store import presence
from rnmf_service.store.database import Store

log = logging.getLogger(__name__)

CALL_SECONDS = 0.5
MOST_MISSED = 4
CALLED_SECONDS = 3
LISTED_SECONDS = 30
UNLISTED = (
    "the API on this Redis does not see this worker in its database; give both the same "
    "RNMF_DATABASE_URL, or each deployment a Redis database of its own"
)
_CALLED, _LISTED = "rnmf-roll-call", "rnmf-roll-call:{}"


@contextmanager
def calling_roll(store: Store) -> Iterator[None]:
    if store.settings.redis_url is None:
        yield
        return

    def call_roll() -> None:
        with store.read() as session:
            ids = presence.known_workers(session)
        together = client.pipeline().set(_CALLED, 1, ex=CALLED_SECONDS)
        for id in ids:
            together.set(_LISTED.format(id), 1, ex=LISTED_SECONDS)
        together.execute()

    with connect(store.settings.redis_url, 1) as client, pulse(call_roll, CALL_SECONDS):
        yield


def are_unlisted(settings: Settings, worker_ids: Sequence[str]) -> bool:
    """Whether an API is up and sees none of these workers. Raises if Redis does not answer."""
    if settings.redis_url is None:
        return False
    with connect(settings.redis_url, 1) as client:
        called, *listed = client.mget(_CALLED, *map(_LISTED.format, worker_ids))
    return bool(called) and not any(listed)


class RollCall:
    """A worker's side. An API may start before its workers, or long after them."""

    def __init__(self, settings: Settings, worker_id: str) -> None:
        self._settings, self._worker_id = settings, worker_id
        self._missed = 0
        self._admitted = False

    def await_listing(self) -> None:
        """Wait for as long as an API is up and does not see this worker."""
        while self._is_unlisted():
            time.sleep(CALL_SECONDS)
        self._missed, self._admitted = 0, True

    def listen(self) -> None:
        self._missed = self._missed + 1 if self._is_unlisted() else 0
        if self._missed == MOST_MISSED:
            log.error(UNLISTED, extra={"worker_id": self._worker_id})

    @property
    def was_struck_off(self) -> bool:
        """Whether this worker takes wake-ups that are not meant for it."""
        return self._admitted and self._missed > MOST_MISSED

    def _is_unlisted(self) -> bool:
        with suppress(redis.RedisError):  # The broker's consumer reports an outage.
            return are_unlisted(self._settings, [self._worker_id])
        return False
