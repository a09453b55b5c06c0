"""Studies over HTTP, with their trials run as jobs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnmf
from rnmf_service.store import queue

COUNTS = np.random.default_rng(0).poisson(np.outer(np.arange(1, 13), np.ones(20)), (3, 12, 20))
EDGES = [(0, 1), (1, 2)]
REQUEST = {
    "methods": ["regional", "nmf"],
    "params": {"rank": [1, 2], "max_iter": 20},
    "splits": 2,
    "resamples": 2,
}


def post(api, headers=None, **changes):
    inputs = {"dataset": api.dataset(COUNTS), "graph": api.graph(EDGES)}
    return api.client.post("/v1/studies", json=inputs | REQUEST | changes, headers=headers)


def submit(api, **changes):
    response = post(api, **changes)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def get(api, id):
    return api.client.get(f"/v1/studies/{id}").json()


def trials(api, id):
    """The study's jobs, oldest first."""
    return api.client.get("/v1/jobs", params={"study": id}).json()["items"][::-1]


def without_times(result):
    return result | {"table": [row | {"seconds": None} for row in result["table"]]}


def test_workers_side_by_side_reach_the_result_of_the_library(each_api):
    id = submit(each_api, name="city", tags=["weekly"])
    assert get(each_api, id)["progress"] == {"done": 0, "total": 11}

    with ThreadPoolExecutor(4) as pool:
        waited = pool.submit(
            each_api.client.get, f"/v1/studies/{id}", headers={"Prefer": "wait=60"}
        )
        for worker in [pool.submit(each_api.work) for _ in range(3)]:
            worker.result()

    study = waited.result().json()
    assert (study["status"], study["progress"]) == ("succeeded", {"done": 11, "total": 11})
    expected = rnmf.study(COUNTS, EDGES, **REQUEST).model_dump()
    assert without_times(study["result"]) == without_times(expected)
    [model] = each_api.client.get("/v1/models").json()["items"]
    assert (model["id"], model["name"], model["tags"]) == (study["model"], "city", ["weekly"])
    assert each_api.client.get("/v1/jobs").json()["items"] == []


def test_cancelling_ends_every_trial_and_deleting_removes_them(each_api):
    id = submit(each_api)
    with each_api.store.write() as session:
        queue.claim_next_job(session, lease_seconds=60)
    study = get(each_api, id)
    assert study["status"] == "running"
    assert each_api.client.delete(f"/v1/studies/{id}").status_code == 409
    assert each_api.client.delete(f"/v1/datasets/{study['dataset']}").status_code == 409

    assert each_api.client.post(f"/v1/studies/{id}/cancel").json()["status"] == "cancelled"

    assert [job["status"] for job in trials(each_api, id)] == ["cancelled"] * 8
    assert each_api.client.delete(f"/v1/studies/{id}").status_code == 204
    assert trials(each_api, id) == []
    assert each_api.client.delete(f"/v1/datasets/{study['dataset']}").status_code == 204


def test_a_lost_trial_costs_only_its_candidate(api):
    id = submit(api)
    lost = trials(api, id)[0]["id"]
    api.client.post(f"/v1/jobs/{lost}/cancel").raise_for_status()
    api.client.delete(f"/v1/jobs/{lost}").raise_for_status()

    api.work()

    result = get(api, id)["result"]
    assert [row["error"] for row in result["table"]] == [None] * 3 + ["a trial was cancelled"]
    assert result["baseline"]["label"] == "mean day"
    assert api.client.post(f"/v1/studies/{id}/cancel").json()["status"] == "succeeded"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_candidate_that_overflows_gives_the_same_table_as_in_the_library(api):
    sides = {"totals": COUNTS[1, :2] * 1e33, "membership": np.eye(2)[np.arange(12) % 2]}
    request = REQUEST | {
        "methods": ["nmmf"],
        "params": {"rank": 2, "alpha": [1, 1e12], "max_iter": 20},
    }
    ids = {role: api.dataset(data) for role, data in {"dataset": COUNTS[0], **sides}.items()}
    id = submit(api, graph=None, **ids, **request)
    api.work()

    result = get(api, id)["result"]
    assert without_times(result) == without_times(
        rnmf.study(COUNTS[0], **sides, **request).model_dump()
    )
    assert result["table"][0]["error"] is None
    assert "overflowed" in result["table"][1]["error"]
    assert [job["status"] for job in trials(api, id)].count("failed") == 2


def test_a_study_with_nothing_to_score_fails_with_the_reason(api):
    id = submit(api, holdout={"share": 1e-9})
    api.work()
    [study] = api.client.get("/v1/studies", params={"status": "failed"}).json()["items"]
    assert study["id"] == id
    assert "holdout.share" in study["error"]


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"params": {"rank": [2, -1]}}, "/params/rank"),
        ({"methods": ["nmf"]}, "/graph"),
        ({"dataset": "dataset_0"}, "/dataset"),
        ({"ranks": [2, 3]}, "/ranks"),
    ],
)
def test_a_bad_study_is_refused_and_stores_nothing(api, changes, pointer):
    response = post(api, **changes)
    assert response.status_code == 422
    assert [fault["pointer"].lstrip("#") for fault in response.json()["errors"]] == [pointer]
    assert api.client.get("/v1/studies").json()["items"] == []


def test_trials_count_towards_the_queue_limit(api):
    api.configure(max_queued_jobs=10)
    assert "12 trials" in post(api, splits=3).json()["detail"]
    assert [post(api).status_code for _ in range(2)] == [202, 429]


def test_a_repeated_request_starts_one_study(api):
    body = {"dataset": api.dataset(COUNTS), **REQUEST}
    first, again = (
        api.client.post("/v1/studies", json=body, headers={"Idempotency-Key": "once"}).json()
        for _ in range(2)
    )
    assert first["id"] == again["id"]
    assert len(trials(api, first["id"])) == 8
