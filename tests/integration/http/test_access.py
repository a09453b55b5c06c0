"""Every route, walked with no key, a read-only key and another project's key.

The walk reads the app's own routes and document, so it covers a new route without being told.
"""

import re

import pytest
from sqlalchemy import select

from rnmf_service.store import keys
from rnmf_service.store.job_tables import PreparedAnswer
from rnmf_service.store.migration import all_tables

OPEN = {"/healthz", "/readyz", "/openapi.json", "/docs"}


def calls(api, ids):
    """Give a well-formed request for each operation, naming the things in `ids`."""
    document = api.client.get("/openapi.json").json()
    values = {"dataset": ids["datasets"], "name": "confidential", "region": "0"}
    values |= {"cells": [], "names": {}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items() if path not in OPEN else ():
            query = [one for one in operation["parameters"] if one["in"] == "query"]
            call = {
                "method": method.upper(),
                "url": path.format(id=ids[path.split("/")[2]]) if "{" in path else path,
                "params": {one["name"]: values[one["name"]] for one in query if one["required"]},
            }
            if "requestBody" in operation:
                reference = operation["requestBody"]["content"]["application/json"]["schema"]
                body = document["components"]["schemas"][reference["$ref"].split("/")[-1]]
                wanted = {*body.get("required", ()), *{"dataset"} & set(body["properties"])}
                call["json"] = {name: values[name] for name in wanted}
            yield path, call


def contents(api):
    """Give every row, but for those of prepared answers, which any key may ask for."""
    with api.store.read() as session:
        answers = session.execute(select(PreparedAnswer.job, PreparedAnswer.result))
        prepared = {id for pair in answers for id in pair}
        return {
            table.name: sorted(
                repr(row) for row in session.execute(table.select()) if row[0] not in prepared
            )
            for table in all_tables().sorted_tables
        }


def test_the_document_lists_every_route_of_the_api(api):
    paths = api.client.get("/openapi.json").json()["paths"]

    routes = {
        (method.lower(), re.sub(r"<(\w+)>", r"{\1}", rule.rule))
        for rule in api.app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.rule.startswith("/v1")
    }

    assert routes <= {(method, path) for path in paths for method in paths[path]}


def test_no_route_answers_without_a_live_key(api):
    ids = api.one_of_each()
    record, revoked = keys.create_key(api.store, keys.FIRST_PROJECT)
    keys.revoke_key(api.store, record.id)

    for key in (None, "guess", revoked):
        client = api.client_with(key)
        for _, call in calls(api, ids):
            response = client.request(**call)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert all(client.get(path).status_code == 200 for path in OPEN)


def test_no_page_shows_anything_without_signing_in(api):
    ids, client = api.one_of_each(), api.client_with(None)

    for rule in api.app.url_map.iter_rules():
        for id in ids.values() if rule.arguments else [""]:
            for method in rule.methods:
                response = client.request(method, re.sub(r"<[^>]+>", id, rule.rule))
                assert not response.is_server_error, rule
                assert "confidential" not in response.text, rule


def test_a_read_only_key_reads_everything_and_changes_nothing(each_api):
    ids, reader = each_api.one_of_each(), each_api.client_for(keys.FIRST_PROJECT, read_only=True)
    before = contents(each_api)

    for path, call in calls(each_api, ids):
        status = reader.request(**call).status_code
        if call["method"] == "GET" or path.endswith(
            ("/expected", "/projections", "/forecast", "/alerts")
        ):
            assert status in (200, 422), call  # 422: the answer does not apply to this model.
        else:
            assert status == 403, call

    assert contents(each_api) == before


def test_another_project_sees_and_changes_nothing(each_api):
    ids, stranger = each_api.one_of_each(), each_api.client_for("other")
    before = contents(each_api)

    for path, call in calls(each_api, ids):
        response = stranger.request(**call)
        if "{id}" in path or path.endswith("/latest"):
            assert response.status_code == 404, call
        elif call["method"] == "GET" and path != "/metrics":
            assert response.json()["items"] == [], call
            for only in ("name", "tags") if path != "/v1/workers" else ():
                assert stranger.get(path, params={only: "confidential"}).json()["items"] == []
        else:
            assert response.is_client_error, call

    assert contents(each_api) == before


@pytest.mark.parametrize(
    ("url", "field", "collection"),
    [
        *(("jobs", role, "datasets") for role in ("dataset", "totals", "membership", "validation")),
        ("jobs", "graph", "graphs"),
        ("jobs", "init", "models"),
        ("studies", "graph", "graphs"),
        ("datasets", "extend", "datasets"),
    ],
)
def test_another_projects_id_in_a_body_is_unknown(api, url, field, collection):
    id, stranger = api.one_of_each()[collection], api.client_for("other")
    own = {"matrices": [[1]]} if url == "datasets" else {"dataset": api.dataset([[1]], "other")}

    (fault,) = stranger.post(f"/v1/{url}", json={**own, field: id}).json()["errors"]

    assert fault["field"] == field
    assert "this project has no" in fault["detail"]
