"""Crews of real workers on PostgreSQL and Redis, undisturbed and under each kind of fault."""

import random
from functools import cache
from itertools import count

import pytest
import redis

import rnmf
from rnmf.problem.definition import Problem
from tests.commands import await_ready
from tests.faults import kinds
from tests.faults.campaign import Campaign
from tests.faults.cluster import Cluster
from tests.servers import free_port, wait_until
from tests.workload import EDGES, ENDLESS, counts, iterations_lasting, settings_for

SEARCH = {"alpha": "auto", "beta": "auto", "loss": "kl", "max_iter": 100}


def memory_bytes(crew_size, method="regional", **params):
    data, graph = rnmf.Dataset.of(counts()), rnmf.Graph.of(EDGES) if method == "regional" else None
    return Problem.define(data, graph, method, settings_for(**params)).memory_bytes(crew_size)


@cache
def rank_too_large_for_one():
    """A worker that can hold just half of such a job can still hold the other tests' jobs."""
    most = max(memory_bytes(1), memory_bytes(1, "nmf"), memory_bytes(2, **SEARCH))
    return next(rank for rank in count(40, 10) if memory_bytes(2, rank=rank) >= most)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    quick = {"lease_seconds": 2, "checkpoint_seconds": 0.2, "slice_seconds": 0.5, "max_failures": 3}
    memory = memory_bytes(2, rank=rank_too_large_for_one())
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(folder, 3, disk_megabytes=400, worker_memory_bytes=memory, **quick) as cluster:
        yield cluster


@pytest.fixture
def workload(cluster):
    return cluster.workload


def strike_after_a_checkpoint(cluster, fault):
    workload = cluster.workload
    job_id = workload.submit(workers=2, max_iter=iterations_lasting(0.5))
    wait_until(lambda: cluster.sql("SELECT job FROM checkpoints"))
    crew = cluster.crew_of(job_id)
    assert len(crew) == 2
    fault(cluster, crew)
    return workload.ended(job_id)


@pytest.mark.parametrize("method", ["regional", "regional-classic"])
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_any_crew_gives_the_bits_of_a_plain_fit(workload, method, workers):
    job = workload.ended(workload.submit(method, workers))
    assert (job.workers_used, job.attempt) == (workers, 1)
    assert (job.barrier_seconds > 0) == (workers > 1)
    assert workload.is_right(job)


def test_a_small_job_is_given_no_helpers(workload):
    assert workload.ended(workload.submit()).workers_used == 1


def test_jobs_too_large_for_one_worker_each_get_a_crew_that_holds_them(workload):
    jobs = [workload.submit(workers=1, rank=rank_too_large_for_one()) for _ in range(3)]
    ended = [workload.ended(job_id) for job_id in jobs]
    assert [(job.workers_used, job.failures) for job in ended] == [(2, 0)] * 3
    assert all(map(workload.is_right, ended))


def test_a_search_for_settings_resumes_with_the_same_bits(cluster, workload):
    job_id = workload.submit(workers=2, **SEARCH)
    wait_until(lambda: cluster.sql("SELECT job FROM checkpoints"))
    assert workload.job(job_id).progress["stage"] == "search"
    kinds.restart_redis_empty(cluster, crew=[])
    job = workload.ended(job_id)
    assert job.attempt > 1
    assert workload.is_right(job)


def test_jobs_that_all_want_every_worker_all_finish(workload):
    jobs = [workload.submit(workers=3, seed=seed, loss="kl") for seed in range(6)]
    assert all(workload.is_right(workload.ended(job_id)) for job_id in jobs)


def test_a_crew_makes_room_for_a_short_job_and_then_grows_again(workload):
    long = workload.submit(workers=3, max_iter=ENDLESS)
    before = workload.underway(long)
    short = workload.ended(workload.submit(workers=1, max_iter=iterations_lasting(0.5)))
    after = workload.when(long, lambda job: job.attempt > 1 and job.workers_used == 3)
    workload.cancel(long)
    assert (before.workers_used, short.status, after.failures) == (3, "succeeded", 0)
    assert after.progress["iteration"] > before.progress["iteration"]


def test_a_job_that_needs_a_crew_gets_one_from_a_project_that_fills_every_worker(cluster, workload):
    crowd = [cluster.neighbour.submit(workers=1, max_iter=ENDLESS) for _ in range(8)]
    wait_until(lambda: all(live.job for live in cluster.workers()))
    large = workload.ended(workload.submit(workers=1, rank=rank_too_large_for_one()))
    for job_id in crowd:
        cluster.neighbour.cancel(job_id)
    assert (large.workers_used, large.failures) == (2, 0)
    assert workload.is_right(large)


@pytest.fixture
def fourth_worker(cluster):
    cluster.hosts.append(cluster.start_worker())
    cluster.await_workers()
    yield
    cluster.hosts.pop().terminate()


@pytest.mark.usefixtures("fourth_worker")
def test_a_crew_grows_to_its_share_of_the_workers_that_another_project_fills(cluster, workload):
    crowd = [cluster.neighbour.submit(workers=1, max_iter=ENDLESS) for _ in range(4)]
    wait_until(lambda: all(live.job for live in cluster.workers()))
    ours = workload.submit(workers=4, max_iter=ENDLESS)
    try:
        first = workload.underway(ours)
        grown = workload.when(ours, lambda job: (job.workers_used or 0) > 1)
        # The other project keeps its share too.
        wait_until(lambda: sum(live.job in crowd for live in cluster.workers()) >= 2)
    finally:
        workload.cancel(ours)
        for job_id in crowd:
            cluster.neighbour.cancel(job_id)
    assert (first.workers_used, grown.failures) == (1, 0)


def test_cancelling_frees_the_whole_crew_and_leaves_no_keys(cluster, workload):
    job_id = workload.submit(workers=3, max_iter=ENDLESS)
    workload.underway(job_id)
    with redis.Redis.from_url(cluster.redis.url) as client:
        assert client.keys(f"rnmf:{job_id}:*")
        assert workload.cancel(job_id)["status"] == "cancelled"
        assert workload.http.delete(f"/v1/jobs/{job_id}").is_success
        wait_until(lambda: not client.keys("rnmf:*"))
    assert workload.ended(workload.submit(workers=3)).workers_used == 3


def test_a_long_task_is_acknowledged_at_once_and_so_never_delivered_again(cluster, workload):
    job_id = workload.submit(workers=2, max_iter=ENDLESS)
    workload.underway(job_id)
    with redis.Redis.from_url(cluster.redis.url) as client:
        unacknowledged = client.hlen("unacked")
    workload.cancel(job_id)
    assert unacknowledged == 0


@pytest.mark.parametrize("fault", [*kinds.KILLS, *kinds.PAUSES, kinds.fail_a_write])
def test_a_broken_attempt_is_counted_and_the_next_gives_the_same_bits(cluster, workload, fault):
    job = strike_after_a_checkpoint(cluster, fault)
    assert job.failures == 1
    assert job.attempt > 1
    assert workload.is_right(job)


@pytest.mark.parametrize("fault", [*kinds.DEPLOYS, kinds.restart_redis_empty])
def test_a_deploy_or_a_lost_redis_is_no_failure(cluster, workload, fault):
    job = strike_after_a_checkpoint(cluster, fault)
    assert job.failures == 0
    assert job.attempt > 1
    assert workload.is_right(job)


@pytest.mark.parametrize("fault", [kinds.kill_api, kinds.restart_postgres, kinds.fill_the_disk])
def test_a_crew_outlasts_the_api_the_database_and_a_full_disk(cluster, workload, fault):
    assert workload.is_right(strike_after_a_checkpoint(cluster, fault))


def test_a_study_spreads_over_the_workers_and_survives_the_loss_of_one(cluster, workload):
    params = settings_for(rank=[3, 4], max_iter=iterations_lasting(0.2), threads=1)
    request = {"params": params, "splits": 3, "resamples": 1}
    inputs = {"dataset": workload.dataset, "graph": workload.graph}
    url = workload.http.post("/v1/studies", json=inputs | request).headers["Location"]
    busy = wait_until(lambda: len(found := [w for w in cluster.workers() if w.job]) > 1 and found)

    kinds.kill_leader(cluster, [busy[-1].worker.pid])

    study = workload.http.get(url, headers={"Prefer": "wait=50"}).json()
    assert (study["status"], study["progress"]["done"]) == ("succeeded", 8)
    expected = rnmf.study(counts(), EDGES, **request).model_dump()
    for row, same in zip(study["result"]["table"], expected["table"], strict=True):
        assert row["scores"] == same["scores"]
    assert study["result"]["stability"] == expected["stability"]


def test_jobs_accepted_while_redis_is_down_run_when_it_returns_empty(cluster, workload):
    cluster.redis.stop()
    try:
        jobs = [workload.submit(workers=2, seed=seed) for seed in range(2)]
    finally:
        cluster.redis.start()
    assert all(workload.is_right(workload.ended(job_id)) for job_id in jobs)


def test_a_job_that_always_kills_its_worker_fails_and_the_queue_moves_on(cluster, workload):
    poison = workload.submit(workers=1, max_iter=ENDLESS)
    kinds.kill_whoever_leads(cluster, poison)
    job = workload.job(poison)
    assert (job.status, job.failures) == ("failed", 3)
    assert "its worker died" in job.error
    assert workload.is_right(workload.ended(workload.submit()))


def test_a_cancel_that_races_with_completion_has_one_winner(cluster, workload):
    rng = random.Random(0)
    answers = dict(kinds.cancel_near_the_end(cluster, rng) for _ in range(8))
    workload.ended(workload.submit(workers=3))
    assert {job_id: workload.job(job_id).status for job_id in answers} == answers


def test_two_apis_migrate_one_empty_database_at_once(cluster):
    database, ports = cluster.postgres.create_database(), [free_port(), free_port()]
    elsewhere = {"database_url": database, "redis_url": cluster.redis.url.replace("/0", "/1")}
    apis = [cluster.run("serve", "--port", port, "--workers", 0, **elsewhere) for port in ports]
    for port in ports:
        await_ready(f"http://127.0.0.1:{port}")
    assert [api.terminate() for api in apis] == [0, 0]


def test_a_short_seeded_run_of_faults_harms_no_job(cluster):
    findings = Campaign(cluster, seed=0).run(jobs=10, faults=3)
    assert len(findings.jobs) >= 10
    assert findings.wrong == []
