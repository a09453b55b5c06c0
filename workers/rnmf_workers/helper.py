"""Taking a share of a job that another worker leads."""

import logging
from contextlib import ExitStack, suppress

import redis

from rnmf.core.steps import watch_steps
from rnmf.engine.control import Stopped
from rnmf_service.store import presence, queue
from rnmf_workers.attempt import Attempt
from rnmf_workers.crew import Crew
from rnmf_workers.exchange import MemberLostError
from rnmf_workers.result import store_share
from rnmf_workers.shares import ShareKeeper
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)


def help_leader(worker: WorkerProcess, job_id: str, attempt_number: int, memory_bytes: int) -> None:
    if memory_bytes > worker.memory_bytes:
        return
    with ExitStack() as scope:
        crew = Crew(worker, job_id, attempt_number, scope)
        try:
            with worker.store.read() as session:
                claim = queue.share_claim(session, job_id, attempt_number)
            if not crew.take_seat():
                return
            with worker.store.write() as session:
                presence.assign_job(session, worker.id, claim.job, crew.exchange.member)
            crew.await_roster()
        except (queue.SupersededError, MemberLostError, redis.RedisError):
            return  # The leader has moved on without this worker.
        attempt = Attempt(worker, claim)
        with attempt.handle_errors(), suppress(Stopped), watch_steps(crew.check_leader):
            log.info("helping as member %d of %d", crew.exchange.member, crew.exchange.size)
            if share := attempt.fit(attempt.load_problem(), crew.exchange, ShareKeeper(attempt)):
                store_share(attempt, crew.exchange, share)
            else:
                attempt.change_job(lambda session, _: presence.release_worker(session, worker.id))
