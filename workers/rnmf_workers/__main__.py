"""A worker process, as `rnmf serve` and `rnmf worker` start it."""

import logging
import os
import threading
import time
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from rnmf_service.logs import configure_logging, log_context
from rnmf_service.processes import HAND_OVER_SECONDS, end_with_parent, until_terminated
from rnmf_service.pulse import pulse
from rnmf_service.settings import Settings
from rnmf_service.store import presence, queue
from rnmf_service.store.database import Store
from rnmf_workers.runner import Runner

log = logging.getLogger("rnmf_workers")


def work(runner: Runner) -> None:
    # Imported here, on the working thread, so that the process can report and stop meanwhile.
    from rnmf.fitting.solve import warm_up
    from rnmf_workers.tasks import consume

    with log_context(worker_id=runner.id):
        warm_up()
        log.info("the worker is ready", extra={"threads": runner.threads})
        runner.wakeups.send()
        consume(runner)


def is_stuck(runner: Runner) -> bool:
    """Whether a fit goes on long after it was cancelled. Only an exit can stop it then."""
    since = runner.superseded_at
    return since is not None and time.monotonic() - since > HAND_OVER_SECONDS


def hand_over(runner: Runner) -> None:
    """Let the job in hand reach a checkpoint. Failing that, put it back with its last one."""
    deadline = time.monotonic() + HAND_OVER_SECONDS
    with suppress(SQLAlchemyError), runner.store.write() as session:
        presence.retire(session, runner.id)
    if runner.busy.acquire(timeout=max(0, deadline - time.monotonic())) or not runner.claim:
        return
    with suppress(SQLAlchemyError, queue.SupersededError), runner.store.write() as session:
        queue.requeue(queue.hold(session, runner.claim))


def main() -> None:
    end_with_parent()
    settings = Settings()
    configure_logging(settings.log_level)
    runner = Runner(Store(settings))
    working = threading.Thread(target=work, args=[runner], name="work", daemon=True)
    with until_terminated(), pulse(runner.report, presence.REPORT_SECONDS):
        try:
            with suppress(SQLAlchemyError):
                runner.report()
            working.start()
            while working.is_alive() and not is_stuck(runner):
                time.sleep(0.5)
            log.error("the worker cannot go on", extra={"worker_id": runner.id})
            os._exit(1)
        finally:
            runner.stopping.set()
    hand_over(runner)
    # The working thread may be blocked on the broker or compiling. It holds nothing of value.
    os._exit(0)


if __name__ == "__main__":
    main()
