"""What a leader makes of limits and bad luck, run inside the test's process."""

from contextlib import closing

import numpy as np
import pytest

from rnmf_service.store.job_tables import Job
from rnmf_workers.leader import lead_due_jobs
from rnmf_workers.worker import WorkerProcess
from tests.servers import wait_until
from tests.workload import ENDLESS


@pytest.fixture
def submit(api):
    dataset = api.dataset(np.random.default_rng(0).poisson(5, (3, 8, 9)))
    return lambda **params: api.job(dataset=dataset, params={"rank": 2, "tol": 0, **params})


def read(api, job_id):
    with api.store.read() as session:
        return session.get(Job, job_id)


def test_a_job_past_the_time_limit_fails_and_the_next_runs(api, submit):
    api.configure(max_run_seconds=0.2)
    endless = submit(max_iter=ENDLESS)
    api.work()
    assert read(api, endless).status == "failed"
    assert "limit of 0.2 s" in read(api, endless).error
    api.configure(max_run_seconds=60)
    following = submit(max_iter=3)
    api.work()
    assert read(api, following).progress["iteration"] == 3


def test_a_job_that_the_workers_can_no_longer_hold_waits_and_then_says_why(api, submit):
    job_id = submit()
    api.configure(worker_memory_bytes=1000, lease_seconds=0.02, slice_seconds=0.05)
    api.work()
    assert read(api, job_id).status == "queued"
    job = wait_until(lambda: api.work() or ((job := read(api, job_id)).finished_at and job))
    assert (job.status, job.failures) == ("failed", 0)
    assert "MiB of memory" in job.error


def test_a_stopping_worker_claims_nothing(api, submit):
    job_id = submit()
    worker = WorkerProcess(api.store)
    worker.stopping.set()
    with closing(worker.wakeups):
        lead_due_jobs(worker)
    assert read(api, job_id).attempt == 0
