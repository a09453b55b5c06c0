"""Submitting, checking, waiting for and cancelling jobs."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rnmf.params import METHODS
from rnmf_service.store import presence, queue
from tests.servers import wait_until

COUNTS = np.random.default_rng(0).poisson(5, (3, 6, 8))


def faults(response):
    assert response.status_code == 422, response.text
    return {fault["pointer"]: fault["detail"] for fault in response.json()["errors"]}


def test_a_job_is_queued_with_its_resolved_settings(each_api):
    graph = each_api.graph([(0, 1), (1, 2), (2, "spare")])
    body = {"dataset": each_api.dataset(COUNTS), "graph": graph, "params": {"rank": 2}}

    response = each_api.client.post("/v1/jobs", json=body)

    job = response.json()
    assert response.status_code == 202
    assert (job["status"], job["attempt"], job["model"], job["error"]) == ("queued", 0, None, None)
    assert (job["params"]["loss"], job["params"]["beta"]) == ("frobenius", 10)
    assert any("'spare'" in warning for warning in job["warnings"])
    assert each_api.client.get(response.headers["Location"]).json() == job


def test_wake_ups_do_not_pile_up_while_no_worker_is_idle(api):
    dataset, spool = api.dataset(COUNTS), api.settings.folder("queue")
    facts = {"host": "h", "pid": 1, "version": "1", "threads": 1, "memory_bytes": 2**40}

    def wake_ups_for_a_job():
        before = set(spool.glob("*.msg"))
        api.job(dataset=dataset)
        return len(set(spool.glob("*.msg")) - before)

    with_none = wake_ups_for_a_job()
    with api.store.write() as session:
        presence.report_alive(session, {"id": "worker", **facts})
    when_idle = wake_ups_for_a_job()
    with api.store.write() as session:
        presence.assign_job(session, "worker", queue.claim_next_job(session, 60).job, member=0)

    assert (with_none, when_idle, wake_ups_for_a_job()) == (0, 1, 0)


def test_validate_only_estimates_and_queues_nothing(api):
    body = {"dataset": api.dataset(COUNTS), "params": {"rank": 2}}

    in_body = api.client.post("/v1/jobs", json={**body, "validate_only": True})
    in_query = api.client.post("/v1/jobs?validate_only=true", json=body)

    assert in_body.status_code == 200
    assert in_body.json() == in_query.json()
    assert in_body.json()["params"]["alpha"] == 10
    assert in_body.json()["memory_bytes"] > COUNTS.size * 4
    assert api.client.get("/v1/jobs").json()["items"] == []


@pytest.mark.parametrize(
    ("fields", "pointers"),
    [
        ({"params": {"rank": 0, "tol": -1}}, {"#/params/rank", "#/params/tol"}),
        ({"params": {"holdout": {"share": 2}}}, {"#/params/holdout/share"}),
        ({"params": {"rnak": 2}}, {"#/params/rnak"}),
        ({"method": "nmf", "params": {"alpha": 1}}, {"#/params/alpha"}),
        ({"method": "svd"}, {"#/method"}),
        ({"rank": 2, "workers": 0}, {"#/rank", "#/workers"}),
        ({"graph": "graph_0"}, {"#/graph"}),
        ({"init": "model_0"}, {"#/init"}),
        ({"params": {"init": [1]}}, {"#/params/init"}),
    ],
)
def test_each_bad_field_is_pointed_at(api, fields, pointers):
    response = api.client.post("/v1/jobs", json={"dataset": api.dataset(COUNTS), **fields})

    assert set(faults(response)) == pointers
    assert api.client.get("/v1/jobs").json()["items"] == []


@pytest.mark.parametrize("consent", [{"unmatched": "allow"}, {"params": {"unmatched": "allow"}}])
def test_ids_of_another_scheme_need_consent(api, consent):
    body = {"dataset": api.dataset(COUNTS), "graph": api.graph([("north", "south")])}

    assert "'north'" in faults(api.client.post("/v1/jobs", json=body))["#/graph"]
    assert api.client.post("/v1/jobs", json={**body, **consent}).status_code == 202


def test_the_document_types_every_methods_parameters(api):
    schemas = api.client.get("/openapi.json").json()["components"]["schemas"]

    assert schemas["JobRequest"]["properties"]["method"]["enum"] == list(METHODS)
    for method in METHODS.values():
        described = schemas[method.params.__name__]["properties"]
        assert list(described) == list(method.params.model_fields)


def test_a_job_too_large_for_memory_is_refused_with_the_estimate(api):
    body = {"dataset": api.dataset(COUNTS), "params": {"rank": 2}}
    needed = api.client.post("/v1/jobs?validate_only=1", json=body).json()["memory_bytes"]
    api.configure(worker_memory_bytes=needed - 1)

    refusal = api.client.post("/v1/jobs", json=body).json()
    worker = {"id": "w", "host": "h", "pid": 1, "version": "0", "threads": 1}
    with api.store.write() as session:
        presence.report_alive(session, {**worker, "memory_bytes": needed})

    assert refusal["type"] == "urn:rnmf:problem:limit-exceeded"
    assert str(needed) in refusal["detail"]
    assert api.client.post("/v1/jobs", json=body).status_code == 202


def test_racing_submissions_fill_a_projects_queue_exactly(each_api):
    each_api.configure(max_queued_jobs=3)
    body = {"dataset": each_api.dataset(COUNTS)}

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: each_api.client.post("/v1/jobs", json=body), range(8)))

    assert sorted(answer.status_code for answer in answers) == [202] * 3 + [429] * 5
    assert all(int(each.headers["Retry-After"]) > 0 for each in answers if each.is_error)
    theirs = {"dataset": each_api.dataset(COUNTS, "other")}
    assert each_api.client_for("other").post("/v1/jobs", json=theirs).status_code == 202


def test_waiting_callers_hold_no_connection_and_return_when_the_job_ends(each_api):
    url = f"/v1/jobs/{each_api.job(dataset=each_api.dataset(COUNTS))}"
    callers = 40  # Twice the connection pool.
    each_api.configure(max_waiting_callers=callers)

    def wait():
        return each_api.client.get(url, headers={"Prefer": "wait=100"}).json()["status"]

    with ThreadPoolExecutor(callers) as pool:
        waits = [pool.submit(wait) for _ in range(callers)]
        wait_until(lambda: each_api.app.extensions["watcher"].waiting == callers)
        one_too_many = wait()
        cancelled = each_api.client.post(f"{url}/cancel").json()

        assert {each.result(timeout=20) for each in waits} == {"cancelled"}
    assert one_too_many == "queued"
    assert each_api.client.post(f"{url}/cancel").json() == cancelled


def test_a_wait_is_capped_and_gives_the_unfinished_job(api):
    api.configure(max_wait_seconds=0.2)
    body, began = {"dataset": api.dataset(COUNTS)}, time.monotonic()

    response = api.client.post("/v1/jobs", json=body, headers={"Prefer": "respond-async, wait=999"})

    assert (response.status_code, response.json()["status"]) == (202, "queued")
    assert time.monotonic() - began >= 0.2
