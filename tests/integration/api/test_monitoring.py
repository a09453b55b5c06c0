"""Readiness, metrics and the view of live workers."""

from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from rnmf_service.jobs.broker import Wakeups
from rnmf_service.server.app import create_app
from rnmf_service.settings import Settings
from rnmf_service.store import presence, queue
from tests.servers import free_port

WORKER = {"id": "w", "host": "h", "pid": 1, "version": "0", "threads": 2, "memory_bytes": 2**40}


def metrics(api):
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_readiness_follows_the_broker_and_jobs_are_still_accepted(api, redis_server, monkeypatch):
    api.configure(redis_url=redis_server.url)
    with closing(Wakeups(api.settings)) as wakeups:
        monkeypatch.setitem(api.app.extensions, "wakeups", wakeups)
        before = api.client.get("/readyz")
        redis_server.stop()
        after = api.client.get("/readyz")

        assert (before.status_code, after.status_code) == (200, 503)
        assert "broker" in after.json()["detail"]
        assert api.job(dataset=api.dataset([[1, 2], [3, 4]]))


def test_without_the_database_the_api_lives_but_says_try_again(tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=f"postgresql://127.0.0.1:{free_port()}/x")
    client, key = create_app(settings).test_client(), {"Authorization": "Bearer any"}

    assert client.get("/healthz").status_code == 200
    for response in (client.get("/readyz"), client.get("/v1/jobs", headers=key)):
        assert (response.status_code, response.json["type"]) == (
            503,
            "urn:rnmf:problem:unavailable",
        )
        assert response.headers["Retry-After"]


def test_metrics_count_the_queue_and_do_not_fall_when_jobs_are_deleted(each_api):
    dataset = each_api.dataset([[1, 2], [3, 4]])
    jobs = [each_api.job(dataset=dataset) for _ in range(3)]
    with each_api.store.write() as session:
        for _ in range(2):
            job = queue.claim_next_job(session, lease_seconds=60).job
            job.run_seconds, job.barrier_seconds, job.failures = 2, 0.25, 1
            queue.complete_job(session, job, None)

    before = metrics(each_api)
    assert all(each_api.client.delete(f"/v1/jobs/{id}").is_success for id in jobs[:2])

    expected = {
        ("rnmf_queue_depth",): 1,
        ("rnmf_barrier_wait_seconds_total",): 0.5,
        ("rnmf_job_retries_total",): 2,
        ("rnmf_job_seconds_sum", "succeeded"): 4,
        ("rnmf_job_seconds_bucket", "1", "succeeded"): 0,
        ("rnmf_job_seconds_bucket", "3", "succeeded"): 2,
    }
    assert expected.items() <= before.items()
    assert expected.items() <= metrics(each_api).items()
    assert before["rnmf_http_request_seconds_count", "POST", "/v1/jobs", "202"] >= 3


def test_a_busy_worker_shows_its_job_to_that_project_alone(api):
    id = api.job(dataset=api.dataset([[1, 2], [3, 4]]))
    with api.store.write() as session:
        presence.report_alive(session, WORKER)
        presence.assign_job(
            session, "w", queue.claim_next_job(session, lease_seconds=60).job, member=0
        )

    (ours,) = api.client.get("/v1/workers").json()["items"]
    (theirs,) = api.client_for("other").get("/v1/workers").json()["items"]

    assert (ours["busy"], ours["job"], ours["threads"]) == (True, id, 2)
    assert (theirs["busy"], theirs["job"]) == (True, None)
