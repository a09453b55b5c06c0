"""Whom the memory guard blames, given what the process held before the job and holds now."""

from contextlib import closing

import numpy as np
import pytest

from rnmf_service.store import queue
from rnmf_service.store.job_tables import Job
from rnmf_workers.memory import give_up_oversized_job
from rnmf_workers.worker import WorkerProcess

MIB = 2**20


@pytest.mark.parametrize(
    ("earlier_jobs", "before", "now", "status"),
    [
        pytest.param(0, 300, 499, "running", id="within the limit"),
        pytest.param(0, 300, 501, "failed", id="past it"),
        pytest.param(0, 480, 679, "running", id="within it, after compiling"),
        pytest.param(0, 480, 681, "failed", id="past it, after compiling"),
        pytest.param(1, 400, 599, "running", id="within it, after another job"),
        pytest.param(1, 600, 700, "queued", id="crowded out by another job"),
    ],
)
def test_a_job_answers_only_for_its_own_memory(api, earlier_jobs, before, now, status):
    job_id = api.job(dataset=api.dataset(np.ones((3, 8, 9))), params={"rank": 2})
    api.configure(worker_memory_bytes=500 * MIB)
    worker = WorkerProcess(api.store)
    worker.claims, worker.used_bytes = earlier_jobs, lambda: before * MIB
    with closing(worker.wakeups), api.store.write() as session:
        worker.claim = queue.claim_next_job(session, lease_seconds=60)
    worker.used_bytes = lambda: now * MIB

    must_exit = give_up_oversized_job(worker)

    with api.store.read() as session:
        job = session.get(Job, job_id)
    assert (job.status, job.failures, must_exit) == (status, 0, status != "running")
