"""Real workers run the trials of "auto" side by side, also where one of them must hold the fit."""

import numpy as np
import pytest

import rnmf
from rnmf_service.store.models import load_factors
from tests.faults import kinds
from tests.faults.cluster import Cluster
from tests.servers import wait_until
from tests.workload import ENDLESS, counts, same_bits


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    quick = {"lease_seconds": 4, "checkpoint_seconds": 0.05}
    with Cluster(tmp_path_factory.mktemp("cluster"), 3, **quick) as cluster:
        yield cluster


@pytest.mark.parametrize("method", ["regional", "nmf", "ntf"])
def test_a_search_on_three_workers_gives_the_bits_of_a_plain_fit(cluster, method):
    workload = cluster.workload
    job = workload.ended(workload.submit(method, workers=3, rank="auto"))
    assert (job.workers_used, job.attempt, job.failures) == (3, 1, 0)
    assert workload.is_right(job)


def test_so_does_that_of_mixed(cluster):
    http, bought = cluster.workload.http, np.nan_to_num(counts()[0]) // 20
    dataset = http.post("/v1/datasets", json={"matrices": [bought.tolist()]}).json()["id"]
    body = {"method": "mixed", "dataset": dataset, "params": {"alpha": "auto"}, "workers": 3}
    job = cluster.workload.ended(http.post("/v1/jobs", json=body).json()["id"])
    assert (job.status, job.workers_used) == ("succeeded", 3)
    expected = rnmf.fit(bought, method="mixed", alpha="auto")
    assert same_bits(load_factors(cluster.store, job.model), expected)


def test_helpers_that_only_search_take_other_jobs_during_the_fit(cluster):
    workload = cluster.workload
    job_id = workload.submit("nmf", workers=3, rank="auto", max_iter=ENDLESS)
    workload.when(job_id, lambda job: job.progress and job.progress["stage"] == "fit")
    wait_until(lambda: len(cluster.crew_of(job_id)) == 1)
    assert workload.ended(workload.submit(workers=2)).workers_used == 2
    assert workload.job(job_id).attempt == 1
    workload.cancel(job_id)


def test_a_search_outlives_a_helper(cluster):
    workload = cluster.workload
    job_id = workload.submit("ntf", workers=2, rank="auto", loss="kl", max_iter=100)
    crew = wait_until(lambda: len(crew := cluster.crew_of(job_id)) == 2 and crew)
    kinds.kill_helper(cluster, crew)
    assert workload.is_right(workload.ended(job_id))
