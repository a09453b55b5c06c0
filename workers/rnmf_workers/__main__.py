"""A worker process, as `rnmf serve` and `rnmf worker` start it."""

import logging
import os
import threading
import time
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from rnmf_service.logs import configure_logging, log_context
from rnmf_service.processes import HAND_OVER_SECONDS, end_with_parent, pulse, until_terminated
from rnmf_service.settings import Settings
from rnmf_service.store import presence, queue
from rnmf_service.store.database import Store
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger("rnmf_workers")


def work(worker: WorkerProcess) -> None:
    # Imported here, on the working thread, so that the process can report and stop meanwhile.
    from rnmf.fitting.solve import warm_up
    from rnmf_workers.tasks import consume

    with log_context(worker_id=worker.id):
        warm_up()
        log.info("the worker is ready", extra={"threads": worker.threads})
        worker.wakeups.send()
        consume(worker)


def is_stuck(worker: WorkerProcess) -> bool:
    """Whether a fit goes on long after it was cancelled. Only an exit can stop it then."""
    since = worker.superseded_at
    return since is not None and time.monotonic() - since > HAND_OVER_SECONDS


def hand_over(worker: WorkerProcess) -> None:
    """Let the job in hand reach a checkpoint. Failing that, put it back with its last one."""
    deadline = time.monotonic() + HAND_OVER_SECONDS
    with suppress(SQLAlchemyError), worker.store.write() as session:
        presence.retire_worker(session, worker.id)
    if worker.busy.acquire(timeout=max(0, deadline - time.monotonic())) or not worker.claim:
        return
    with suppress(SQLAlchemyError, queue.SupersededError), worker.store.write() as session:
        queue.requeue_job(queue.hold_job(session, worker.claim))


def main() -> None:
    end_with_parent()
    settings = Settings()
    configure_logging(settings.log_level)
    worker = WorkerProcess(Store(settings))
    working = threading.Thread(target=work, args=[worker], name="work", daemon=True)
    with until_terminated(), pulse(worker.report, presence.REPORT_SECONDS):
        try:
            with suppress(SQLAlchemyError):
                worker.report()
            working.start()
            while working.is_alive() and not is_stuck(worker):
                time.sleep(0.5)
            log.error("the worker cannot go on", extra={"worker_id": worker.id})
            os._exit(1)
        finally:
            worker.stopping.set()
    hand_over(worker)
    # The working thread may be blocked on the broker or compiling. It holds nothing of value.
    os._exit(0)


if __name__ == "__main__":
    main()
