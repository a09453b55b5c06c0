"""Holding a job to its worker's memory. Only the end of the process stops one that is past it."""

import logging
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from rnmf.problem.memory import PROCESS_BYTES
from rnmf_service.store import queue
from rnmf_workers.worker import WorkerProcess

log = logging.getLogger(__name__)


def give_up_oversized_job(worker: WorkerProcess) -> bool:
    """Fail the job in hand if the process is past its memory, and say whether it was."""
    # What the compiler or earlier jobs left in the process is not this job's fault.
    claim, inherited = worker.claim, max(0, worker.bytes_at_claim - PROCESS_BYTES)
    used = worker.used_bytes() - inherited
    if claim is None or used <= worker.memory_bytes:
        return False
    reason = (
        f"it took more than the {worker.memory_bytes / 2**20:,.0f} MiB of memory that its worker "
        "may use (RNMF_WORKER_MEMORY_BYTES); lower the rank, use coarser slots or fewer columns, "
        "or provide larger workers"
    )
    with suppress(SQLAlchemyError, queue.SupersededError), worker.store.write() as session:
        queue.fail_job(session, queue.hold_job(session, claim), reason)
    log.warning("the worker is past its memory", extra={"job_id": claim.job.id, "bytes": used})
    return True
