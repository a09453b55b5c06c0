"""A worker process, as `rnmf serve` and `rnmf worker` start it."""

import logging
import os
import threading
import time
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from rnmf_service.jobs.roll_call import CALL_SECONDS, RollCall
from rnmf_service.logs import configure_logging, log_context
from rnmf_service.processes import (
    HAND_OVER_SECONDS,
    die_first_without_memory,
    end_with_parent,
    pulse,
    until_terminated,
)
from rnmf_service.settings import Settings
from rnmf_service.store import presence, queue
from rnmf_service.store.database import Store
from rnmf_workers.memory import give_up_oversized_job
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger("rnmf_workers")

WATCH_SECONDS = 0.05


def work(worker: WorkerProcess, roll_call: RollCall) -> None:
    # Imported here, on the working thread, so that the process can report and stop meanwhile.
    from rnmf.fitting.solve import warm_up
    from rnmf_workers.tasks import consume

    with log_context(worker_id=worker.id):
        warm_up()
        roll_call.await_listing()
        log.info("the worker is ready", extra={"threads": worker.threads})
        worker.wakeups.send()
        consume(worker)


def is_stuck(worker: WorkerProcess) -> bool:
    """Whether a fit goes on long after it was cancelled. Only an exit can stop it then."""
    since = worker.superseded_at
    return since is not None and time.monotonic() - since > HAND_OVER_SECONDS


def retire(worker: WorkerProcess) -> None:
    with suppress(SQLAlchemyError), worker.store.write() as session:
        presence.retire_worker(session, worker.id)


def hand_over(worker: WorkerProcess) -> None:
    """Let the job in hand reach a checkpoint. Failing that, put it back with its last one."""
    deadline = time.monotonic() + HAND_OVER_SECONDS
    retire(worker)
    if worker.busy.acquire(timeout=max(0, deadline - time.monotonic())) or not worker.claim:
        return
    with suppress(SQLAlchemyError, queue.SupersededError), worker.store.write() as session:
        queue.requeue_job(queue.hold_job(session, worker.claim))


def main() -> None:
    end_with_parent()
    die_first_without_memory()
    settings = Settings()
    configure_logging(settings.log_level)
    worker = WorkerProcess(Store(settings))
    roll_call = RollCall(settings, worker.id)
    working = threading.Thread(target=work, args=[worker, roll_call], name="work", daemon=True)
    with (
        until_terminated(),
        pulse(worker.report, presence.REPORT_SECONDS),
        pulse(roll_call.listen, 2 * CALL_SECONDS),
    ):
        try:
            with suppress(SQLAlchemyError):
                worker.report()
            working.start()
            while working.is_alive() and not (
                is_stuck(worker)
                or give_up_oversized_job(worker)
                or (roll_call.was_struck_off and not worker.claim)
            ):
                time.sleep(WATCH_SECONDS)
            log.error("the worker cannot go on", extra={"worker_id": worker.id})
            retire(worker)
            os._exit(1)
        finally:
            worker.stopping.set()
    hand_over(worker)
    # The working thread may be blocked on the broker or compiling. It holds nothing of value.
    os._exit(0)


if __name__ == "__main__":
    main()
