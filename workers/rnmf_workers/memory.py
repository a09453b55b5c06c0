"""Holding a job to its worker's memory. Only the end of the process stops one that is past it."""

import logging
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from rnmf_service.jobs.sizing import KEPT_BACK_BYTES
from rnmf_service.store import queue
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)

IDLE_BYTES = 300 * 2**20
"""What a new worker holds if it compiles nothing. Every estimate allows for this much."""


def give_up_oversized_job(worker: WorkerProcess) -> bool:
    """Let go of the job in hand if the process is past its memory, and say whether it was.

    What the compiler or earlier jobs left in the process is not this job's fault. If that is what
    leaves it no room, it goes back to the queue, for a new process to take.
    """
    claim, used = worker.claim, worker.used_bytes()
    own = used - max(0, worker.bytes_at_claim - IDLE_BYTES)
    is_oversized = own > worker.memory_bytes
    is_crowded_out = worker.claims > 1 and used > worker.memory_bytes + KEPT_BACK_BYTES
    if claim is None or not (is_oversized or is_crowded_out):
        return False
    reason = (
        f"it took more than the {worker.memory_bytes / 2**20:,.0f} MiB of memory that its worker "
        "may use (RNMF_WORKER_MEMORY_BYTES); lower the rank, use coarser slots or fewer columns, "
        "or provide larger workers"
    )
    with suppress(SQLAlchemyError, queue.SupersededError), worker.store.write() as session:
        job = queue.hold_job(session, claim)
        if is_oversized:
            queue.fail_job(session, job, reason)
        else:
            queue.requeue_job(job)
    sizes = {"bytes": used, "job_bytes": own}
    log.warning("the worker is past its memory", extra={"job_id": claim.job.id, **sizes})
    return True
