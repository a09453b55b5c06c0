"""What every call has in common: problems, paging, filters, retries and the document."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rnmf_service.api import datasets

CELLS = {"matrices": [[1, 2], [3, None]]}


def listed(api, collection="datasets", **query):
    return api.client.get(f"/v1/{collection}", params=query).json()


@pytest.mark.parametrize(
    ("method", "url", "arguments", "status", "kind", "cause"),
    [
        ("GET", "/v1/nothing", {}, 404, "not-found", "URL"),
        ("GET", "/v1/models/%00", {}, 404, "not-found", "no model"),
        ("PUT", "/v1/datasets", {}, 405, "method-not-allowed", "method"),
        ("POST", "/v1/jobs", {"content": b"{"}, 400, "malformed-request", "JSON"),
        ("POST", "/v1/jobs", {"content": b"\xff"}, 400, "malformed-request", "utf-8"),
        ("POST", "/v1/jobs", {"content": b"[" * 100_000}, 422, "limit-exceeded", "nesting"),
        ("POST", "/v1/jobs", {"json": [1]}, 422, "invalid-input", "object"),
        ("POST", "/v1/jobs", {"json": {"dataset": "\0"}}, 422, "invalid-input", "dataset"),
        ("POST", "/v1/datasets", {"content": b"a,b"}, 415, "unsupported-media-type", "multipart"),
        ("POST", "/v1/datasets", {"json": {**CELLS, "nmae": "x"}}, 422, "invalid-input", "nmae"),
        ("POST", "/v1/datasets", {"json": {**CELLS, "tags": {}}}, 422, "invalid-input", "a list"),
        ("GET", "/v1/jobs?colour=red", {}, 422, "invalid-input", "colour"),
        ("GET", "/v1/jobs/job_0?colour=red", {}, 422, "invalid-input", "colour"),
        ("GET", "/v1/jobs?name=a&name=b", {}, 422, "invalid-input", "more than once"),
        ("GET", "/v1/jobs?page_size=0", {}, 422, "invalid-input", "page_size"),
        ("GET", "/v1/jobs?page_token=guess", {}, 422, "invalid-input", "page_token"),
    ],
)
def test_errors_are_problem_documents(each_api, method, url, arguments, status, kind, cause):
    response = each_api.client.request(method, url, **arguments)

    problem = response.json()
    assert response.headers["Content-Type"] == "application/problem+json"
    assert (response.status_code, problem["status"]) == (status, status)
    assert problem["type"] == f"urn:rnmf:problem:{kind}"
    assert cause in problem["detail"]
    assert problem["request_id"] == response.headers["X-Request-Id"]


def test_a_fault_is_logged_and_not_shown(api, monkeypatch, caplog):
    monkeypatch.setattr(datasets, "add_dataset", lambda *_, **__: {}["internal name"])

    response = api.client.post("/v1/datasets", json=CELLS)

    assert response.json()["type"] == "urn:rnmf:problem:internal-error"
    assert "internal name" not in response.text
    assert "internal name" in caplog.text


def test_json_never_holds_nan(api):
    assert api.app.json.dumps({"a": [np.nan, np.inf, 1.5]}) == '{"a":[null,null,1.5]}'


@pytest.mark.parametrize("filters", [{}, {"tags": "all"}, {"name": "same"}])
def test_pages_hold_each_item_once_while_others_come_and_go(each_api, filters):
    naming = {"name": "same", "tags": ["all"]}
    ids = [each_api.dataset(np.ones((1, 1)), **naming) for _ in range(6)]

    first = listed(each_api, page_size=3, **filters)
    each_api.dataset(np.ones((1, 1)), **naming)
    each_api.client.delete(f"/v1/datasets/{first['items'][-1]['id']}")
    second = listed(each_api, page_size=3, page_token=first["next_page_token"], **filters)

    assert [item["id"] for item in first["items"] + second["items"]] == ids[::-1]
    assert second["next_page_token"] is None


def test_lists_filter_by_name_and_by_all_tags(each_api):
    for name, tags in [("a", ["x", "y", "x"]), ("b", ["x"]), ("100%'", ["y", "夜"]), ("c", None)]:
        each_api.client.post("/v1/datasets", json={**CELLS, "name": name, "tags": tags})

    def names(**query):
        return [item["name"] for item in listed(each_api, **query)["items"]]

    assert names(tags="x") == ["b", "a"]
    assert names(tags=["x", "y"]) == names(tags="x,y") == ["a"]
    assert names(tags="夜") == names(name="100%'") == ["100%'"]
    assert names(name="%") == names(name="b", tags="y") == []


@pytest.mark.parametrize("collection", ["datasets", "graphs", "jobs"])
def test_racing_retries_create_one_thing(each_api, collection):
    bodies = {"datasets": CELLS, "graphs": {"edges": [[1, 2]]}}
    body = bodies.get(collection) or {"dataset": each_api.dataset(np.ones((3, 3)))}

    def post(body):
        headers = {"Idempotency-Key": "night of 1 May"}
        return each_api.client.post(f"/v1/{collection}", json=body, headers=headers)

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(post, [body] * 6))
    changed = post({**body, "name": "changed"})

    (item,) = listed(each_api, collection)["items"]
    assert all(answer.is_success and answer.json() == item for answer in answers)
    assert changed.json()["errors"][0]["field"] == "Idempotency-Key"


def test_a_retried_upload_is_known_by_its_content_and_project(api):
    def upload(client, text):
        files = {"file": ("day.csv", f"a,b\nx,{text}\n")}
        fields, headers = {"row": "a", "column": "b"}, {"Idempotency-Key": "k"}
        return client.post("/v1/datasets", files=files, data=fields, headers=headers)

    first = upload(api.client, "y").json()

    assert upload(api.client, "y").json() == first
    assert upload(api.client, "z").status_code == 422
    assert upload(api.client_for("other"), "y").json()["id"] != first["id"]


def test_the_docs_page_needs_no_key_and_no_other_host(api):
    client = api.client_with(None)

    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)

    assert len(links) == 4
    assert all("//" not in link and client.get(link).is_success for link in links)


@pytest.mark.parametrize("chunked", [False, True])
def test_json_past_the_limit_is_refused_and_not_cut_short(api, monkeypatch, chunked):
    monkeypatch.setitem(api.app.config, "MAX_CONTENT_LENGTH", 100)
    streaming = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input_terminated": True}

    response = api.app.test_client().post(
        "/v1/graphs",
        data='{"edges": [[1, 2]]}' + " " * 100,
        content_type="application/json",
        headers={"Authorization": api.client.headers["Authorization"]},
        environ_overrides=streaming if chunked else {},
    )

    assert response.status_code == 413
    assert "100 bytes" in response.json["detail"]
