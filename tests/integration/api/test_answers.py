import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rnmf import Dataset, Model
from rnmf.fitting.model_file import read_model
from rnmf.params import SIDE_INPUTS
from rnmf.simulation import simulate_till
from rnmf_service.store import keys, models
from rnmf_service.store.datasets import load_dataset
from rnmf_service.store.factors import encode_share
from rnmf_service.store.job_tables import Job
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import StoredModel
from tests.models import HOURS, dates, shop, town

RECIPE = {"region": ["zone"], "time": ["at"], "slot": "1h", "value": "trips", "absent": "zero"}


def put(api, model, name=None):
    """Store a ready-made model with its inputs, and give its URL."""
    inputs = {role: api.dataset(data) for role, data in model.inputs.items()}
    job = Filing(keys.FIRST_PROJECT, name).new(Job, dataset=api.dataset(model.data), **inputs)
    id = StoredModel.new_id()
    encoded = models.encode_model(job, id, model, *encode_share(id, 0, model))
    with api.store.write() as session:
        return f"/v1/models/{models.save_model(session, encoded)}"


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def with_gap(counts):
    counts[1, 8, 3] = np.nan


def test_answers_are_those_of_the_library(api):
    model = town(with_gap)
    url = put(api, model)
    cell = {"region": 2, "row": "08:00", "column": "2024-01-04"}
    for response, frame in [
        (
            api.client.get(f"{url}/unusual-days?top=3&region=007"),
            model.unusual_days(3, region="007"),
        ),
        (api.client.get(f"{url}/unusual-region-days"), model.unusual_region_days()),
        (api.client.get(f"{url}/similar-regions?region=10"), model.similar_regions(10)),
        (
            api.client.post(f"{url}/expected", json={"cells": [cell]}),
            model.expected([tuple(cell.values())]),
        ),
    ]:
        assert ok(response)["items"] == [pytest.approx(line) for line in frame.to_dicts()]
    components = ok(api.client.get(f"{url}/components?top=2"))["items"]
    assert components == [each.model_dump() for each in model.components(2)]
    types = ok(api.client.get(f"{url}/region-types?count=2"))["items"]
    assert types == [each.model_dump() for each in model.region_types(2)]
    assert api.client.get(f"{url}/region-types?count=0").is_client_error


def test_cells_and_gaps_download(api):
    model = town(with_gap)
    url = put(api, model)
    every = pl.read_parquet(api.client.get(f"{url}/cells?format=parquet").content)
    assert_frame_equal(every, model.cells())
    gaps = api.client.get(f"{url}/cells?gaps_only=true").text.splitlines()
    assert gaps[0] == "region,row,column,expected,observed,filled,low,high"
    assert [line.split(",")[:3] for line in gaps[1:]] == [["2", "08:00", "2024-01-04"]]


def test_names_last_and_reach_every_answer(each_api):
    client, url = each_api.client, put(each_api, town())
    ok(client.put(f"{url}/names", json={"names": ["morning", "x"]}))
    names = ok(client.put(f"{url}/names", json={"names": {"1": "evening"}}))["names"]
    assert client.put(f"{url}/names", json={"names": ["a", "a"]}).status_code == 422

    assert names == ["morning", "evening"] == ok(client.get(url))["component_names"]
    assert [each["name"] for each in ok(client.get(f"{url}/components"))["items"]] == names
    downloaded = Model.of(read_model(io.BytesIO(client.get(f"{url}/file").content)))
    assert list(downloaded.names) == names
    assert_frame_equal(downloaded.unusual_days(), town().unusual_days())


def test_recommendations_come_by_member_group_page_or_file(api):
    model = shop()
    url = f"{put(api, model)}/recommendations"
    for query in ({"member": ["bob", "ann"]}, {"group": "young"}, {"include_bought": True}):
        assert ok(api.client.get(url, params=query))["items"] == model.recommend(**query).to_dicts()

    first = ok(api.client.get(url, params={"page_size": 2}))
    last = ok(api.client.get(url, params={"page_size": 2, "page_token": first["next_page_token"]}))
    assert first["items"] + last["items"] == model.recommend().to_dicts()
    assert last["next_page_token"] is None
    assert_frame_equal(pl.read_csv(api.client.get(f"{url}?format=csv").content), model.recommend())


def test_a_day_is_projected_from_lines_a_file_matrices_or_a_dataset(api):
    model = town(about={"recipe": RECIPE})
    url = f"{put(api, model)}/projections"
    counts = model.data.matrices[1][:, :1]
    lines = [
        {"zone": 2, "at": f"2024-01-01 {hour}", "trips": count}
        for hour, count in zip(HOURS, counts.ravel().tolist(), strict=True)
    ]
    file = {"file": pl.DataFrame(lines).write_csv().encode("utf-16")}
    stored = api.dataset(Dataset.of({"2": counts}, rows=HOURS, columns=dates(1)))
    reader = api.client_for(keys.FIRST_PROJECT, read_only=True)
    expected = model.project(model.data, region=2)

    for request in (
        {"json": {"lines": lines}},
        {"files": file, "data": {"encoding": "utf-16"}},
        {"json": {"matrix": counts.tolist(), "region": 2, "columns": ["2024-01-01"]}},
        {"json": {"matrices": [counts.tolist()] * 3, "region": 2, "columns": ["2024-01-01"]}},
        {"json": {"dataset": stored}},
    ):
        answer = ok(reader.post(url, **request))
        assert answer["labels"] == {"2": ["2024-01-01"]}
        np.testing.assert_allclose(answer["weights"]["2"], expected.weights[2][:, :1], rtol=1e-2)
        assert answer["scores"] == [pytest.approx(expected.scores.row(0, named=True))]


def test_a_new_member_is_projected_and_offered_items(api):
    url = put(api, replace(shop(), about={"recipe": {"row": ["card"], "column": ["product"]}}))
    lines = [{"card": "eve", "product": product} for product in ("flour", "tea")]
    answer = ok(api.client.post(f"{url}/projections", json={"lines": lines, "recommend": 1}))
    assert (answer["axis"], answer["unknown"]["columns"]) == ("rows", ["tea"])
    assert [offer["item"] for offer in answer["recommendations"]] == ["yeast"]
    assert answer["scores"][0]["row"] == "eve"


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("similar-regions?region=7", None, "no region '7'"),
        ("cells?region=7", None, "no region '7'"),
        ("recommendations", None, "name a region"),
        ("recommendations?group=old", None, "has no groups"),
        ("expected", {"cells": [{"region": 2, "row": "noon", "column": "x"}]}, "no row 'noon'"),
        ("projections", {}, "give one of"),
        ("projections", {"matrices": []}, "no cells"),
        ("projections", {"matrices": [[1], [1, 2]]}, "regular array"),
        ("projections", {"matrices": ["secrets.csv"]}, "regular array"),
        ("projections", {"matrices": {"2": [1] * 24}, "recommend": 3}, "for new members"),
        ("projections", {"dataset": "dataset_0"}, "no dataset"),
        ("refit", {"dataset": "dataset_0"}, "no dataset"),
    ],
)
def test_bad_requests_name_their_cause(api, path, body, message):
    url = f"{put(api, town())}/{path}"
    response = api.client.get(url) if body is None else api.client.post(url, json=body)
    assert message in ok(response, 422)["detail"]


def test_the_latest_model_of_a_name_is_the_projects_own(api):
    newest = [put(api, town(), name) for name in ("nightly", "nightly", "other")][1]
    assert newest.endswith(ok(api.client.get("/v1/models/latest?name=nightly"))["id"])
    assert api.client_for("rival").get("/v1/models/latest?name=nightly").status_code == 404


def test_a_nightly_refit_carries_everything_over(api):
    data, graph = town().data, api.graph([("10", "2")])
    params = {"rank": 2, "alpha": 3, "seed": 5}
    first = api.model(dataset=api.dataset(data), graph=graph, params=params, name="n", tags=["t"])
    url = f"/v1/models/{first}"
    ok(api.client.put(f"{url}/names", json={"names": ["morning", "evening"]}))
    body = {"dataset": api.dataset(replace(data, columns=(dates(63)[7:],) * 3))}

    refused = ok(api.client.post(f"{url}/refit", json=body | {"params": {"rank": 3}}), 422)
    assert "keeps the rank" in refused["detail"]
    request = {"json": body | {"params": {"max_iter": 50}}, "headers": {"Idempotency-Key": "k"}}
    job = ok(api.client.post(f"{url}/refit", **request), 202)
    retried = api.client.post(f"{url}/refit", **request)
    assert retried.headers["Location"] == f"/v1/jobs/{job['id']}"
    api.work()

    latest = ok(api.client.get("/v1/models/latest?name=n&tags=t"))
    assert (latest["init"], latest["graph"], latest["job"]) == (first, graph, job["id"])
    assert latest["params"] == ok(api.client.get(url))["params"] | {"max_iter": 50}
    assert latest["component_names"] == ["morning", "evening"]
    assert latest["metrics"]["drift"]["columns"]["added"] == 7


def test_a_refit_of_mixed_takes_the_totals_that_came_with_a_till_export(api):
    def upload(seed):
        file = simulate_till(seed=seed, members=40, shoppers=200).write_csv().encode()
        fields = {"row": "member", "column": "item", "group": "group"}
        stored = ok(api.client.post("/v1/datasets", files={"file": file}, data=fields), 201)
        return {"dataset": stored["id"], **{role: stored[role] for role in SIDE_INPUTS}}

    url = f"/v1/models/{api.model(method='mixed', params={'rank': 3}, name='shop', **upload(0))}"
    newer = upload(1)
    ok(api.client.post(f"{url}/refit", json={"dataset": newer["dataset"]}), 202)
    api.work()
    assert newer.items() <= ok(api.client.get("/v1/models/latest?name=shop")).items()

    members_only = api.dataset(load_dataset(api.store, newer["dataset"]))
    without_totals = api.client.post(f"{url}/refit", json={"dataset": members_only})
    assert "totals" in ok(without_totals, 422)["detail"]
