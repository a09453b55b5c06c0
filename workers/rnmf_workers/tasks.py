"""The Celery worker and its two tasks."""

import logging
from typing import Any

from celery.worker.consumer import Consumer

from rnmf_service.jobs.broker import HELP_TASK, WAKE_TASK, celery_app
from rnmf_workers.helper import help_leader
from rnmf_workers.leader import lead_due_jobs
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)

SOCKET_SECONDS = 10


class EagerConsumer(Consumer):  # type: ignore[misc]
    """Looks for a lost broker twice a second. Celery's own waits grow to 30 s."""

    def ensure_connected(self, conn: Any) -> Any:
        def complain(error: Exception, interval: float) -> None:
            if interval == 0:
                log.warning("waiting for the broker: %s", error)

        return conn.ensure_connection(
            complain, interval_start=0, interval_step=0.5, interval_max=0.5
        )


def consume(worker: WorkerProcess) -> None:
    """Run tasks on this thread, one at a time, for as long as the process lives."""
    app = celery_app(worker.settings, socket_timeout=SOCKET_SECONDS, socket_keepalive=True)
    app.conf.update(
        task_acks_late=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
    )
    app.set_default()

    def wake() -> None:
        with worker.busy:
            lead_due_jobs(worker)

    def help_then_lead(job_id: str, attempt: int, memory_bytes: int) -> None:
        with worker.busy:
            if not worker.stopping.is_set():
                help_leader(worker, job_id, attempt, memory_bytes)
            lead_due_jobs(worker)  # No wake-up was sent for jobs that came meanwhile.

    app.task(wake, name=WAKE_TASK, shared=False)
    app.task(help_then_lead, name=HELP_TASK, shared=False)
    # The solo pool under the blocking loop acknowledges a message before it runs the task, and
    # asks for no other until that returns. So a busy worker never sits on a wake-up.
    app.WorkController(
        pool_cls="solo",
        concurrency=1,
        use_eventloop=False,
        consumer_cls=EagerConsumer,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    ).start()
