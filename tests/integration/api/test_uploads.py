"""Datasets and graphs going in and coming out over HTTP."""

import json

import numpy as np
import pytest

from rnmf_service.store.datasets import load_dataset

FOLDING = {"region": "zone", "time": ["date", "hour"], "slot": "12h", "value": "trips"}


def day(date, trips=1):
    lines = [
        f"{zone},{date},{hour},{trips}" for zone in ("007", "7") for hour in ("00:00", "12:00")
    ]
    return (f"{date}.csv", "\n".join(["zone,date,hour,trips", *lines]))


def upload(api, *files, url="/v1/datasets", more=(), **fields):
    return api.client.post(url, files=[*(("file", file) for file in files), *more], data=fields)


def stored_anything(api):
    return api.client.get("/v1/datasets").json()["items"] or any(
        api.settings.folder("uploads").iterdir()
    )


def test_several_files_make_one_dataset(each_api):
    response = upload(each_api, day("2024-05-01"), day("2024-05-02", 2), **FOLDING, tags=["a", "b"])

    dataset = response.json()
    assert response.status_code == 201
    assert dataset["shape"] == {"regions": 2, "rows": 2, "columns": 2}
    assert (dataset["total"], dataset["missing_cells"], dataset["tags"]) == (12, 0, ["a", "b"])
    assert dataset["report"]["lines_read"] == 8
    assert each_api.client.get(response.headers["Location"]).json() == dataset


def test_extending_reuses_the_fields_and_never_doubles_a_night(api):
    first = upload(api, day("2024-05-01"), **FOLDING).json()

    second = upload(api, day("2024-05-02", 2), extend=first["id"]).json()
    resent = upload(api, day("2024-05-02", 3), extend=second["id"])
    replaced = upload(api, day("2024-05-02", 3), extend=second["id"], overlap="replace")

    assert (second["total"], second["extends"]) == (12, first["id"])
    assert (resent.status_code, replaced.json()["total"]) == (422, 16)
    assert api.client.get(f"/v1/datasets/{first['id']}").json() == first


def test_a_lookup_rolls_regions_up(api):
    lookup = ("region_lookup", ("zones.csv", "zone,borough\n007,Queens\n7,Queens\n"))

    dataset = upload(api, day("2024-05-01"), more=[lookup], region_rollup="borough", **FOLDING)

    assert load_dataset(api.store, dataset.json()["id"]).regions == ("Queens",)


def test_a_till_export_becomes_three_datasets(each_api):
    till = ("till.csv", "member,item,age\nm1,tea,young\nm2,jam,old\n,tea,old\n,tea,old\n,jam,young")

    members = upload(each_api, till, row="member", column="item", group="age").json()

    def get(role):
        return each_api.client.get(f"/v1/datasets/{members[role]}").json()

    assert (members["total"], get("totals")["total"], get("membership")["total"]) == (2, 3, 2)


@pytest.mark.parametrize("asking", [{"dry_run": "true"}, {"url": "/v1/datasets?dry_run=true"}])
def test_a_dry_run_reports_and_stores_nothing(api, asking):
    response = upload(api, day("2024-05-01"), **FOLDING, **asking)

    assert (response.status_code, response.json()["report"]["lines_kept"]) == (200, 4)
    assert not stored_anything(api)


@pytest.mark.parametrize("format", ["csv", "parquet", "npz"])
def test_a_download_uploads_again_to_the_same_values(api, format):
    body = {"matrices": {"007": [[0.1, None], [0, 4]], "=a/b": [[1e-9, 2], [3, 2**40 + 1]]}}
    first = api.client.post("/v1/datasets", json=body).json()

    file = api.client.get(f"/v1/datasets/{first['id']}/download", params={"format": format})
    again = load_dataset(api.store, upload(api, ("download", file.content)).json()["id"])

    assert again.regions == tuple(body["matrices"])
    np.testing.assert_array_equal(again.matrices[:], np.array([*body["matrices"].values()], float))


@pytest.mark.parametrize(
    ("file", "fields", "field"),
    [
        (day("2024-05-01"), {**FOLDING, "value": "fare"}, "value"),
        (day("2024-05-01"), {**FOLDING, "slot": "7h"}, "slot"),
        (day("2024-05-01"), {**FOLDING, "slots": "1h"}, "slots"),
        (day("2024-05-01"), {"extend": "dataset_0"}, "extend"),
        (("empty.csv", ""), FOLDING, "file"),
        ((None, "trips.csv"), FOLDING, "file.0"),
    ],
)
def test_a_bad_upload_names_its_field_and_stores_nothing(api, file, fields, field):
    response = upload(api, file, **fields)

    assert response.status_code == 422
    assert [fault["field"] for fault in response.json()["errors"]] == [field]
    assert not stored_anything(api)


def test_a_form_that_is_cut_off_stores_nothing(api):
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=b"}

    response = api.client.post("/v1/datasets", content=head + b"a,b\n" * 99_999, headers=headers)

    assert response.is_client_error
    assert not stored_anything(api)


def test_an_upload_past_the_limit_is_refused_with_the_limit(api):
    api.configure(max_upload_bytes=2000)

    response = upload(api, ("large.csv", "a,b\n" * 1000), row="a", column="b")

    assert response.status_code == 413
    assert "2,000 bytes" in response.json()["detail"]
    assert not stored_anything(api)


def test_a_form_of_many_long_text_fields_is_refused(api):
    response = upload(api, day("2024-05-01"), tags=["x" * 400_000] * 30)

    assert response.status_code == 413
    assert not stored_anything(api)


def test_a_large_json_body_is_read_whole_and_its_retry_is_recognised(api):
    values = np.arange(100_000).reshape(200, 500)

    def post(values):
        body = {"matrices": values.tolist(), "name": "large"}
        return api.client.post("/v1/datasets", json=body, headers={"Idempotency-Key": "once"})

    first, again, other = post(values), post(values), post(values + 1)

    assert first.json() == again.json()
    assert first.json()["name"] == "large"
    assert other.status_code == 422
    np.testing.assert_array_equal(load_dataset(api.store, first.json()["id"]).matrices[0], values)


def test_a_graph_from_json_comes_back(each_api):
    body = {"edges": [["a", "b", 2.5], ["b", 4]], "nodes": ["alone"]}

    response = each_api.client.post("/v1/graphs", json=body)

    graph = response.json()
    content = each_api.client.get(f"/v1/graphs/{graph['id']}/download").json()
    assert response.status_code == 201
    assert [graph[name] for name in ("node_count", "edge_count", "color_count")] == [4, 2, 2]
    assert graph["isolated"] == ["alone"]
    assert {(frozenset(ends), weight) for *ends, weight in content["edges"]} == {
        (frozenset("ab"), 2.5),
        (frozenset("b4"), 1),
    }


def test_a_map_with_a_bridge_keeps_its_geometry(api):
    def square(zone, x):
        ring = [[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]]
        shape = {"type": "Polygon", "coordinates": [ring]}
        return {"type": "Feature", "properties": {"zone": zone}, "geometry": shape}

    zones = {"type": "FeatureCollection", "features": [square(1, 0), square(2, 1), square(3, 5)]}
    bridge = ("extra_edges", ("bridges.csv", "source,target\n2,3\n"))
    file = ("zones.geojson", json.dumps(zones))

    graph = upload(api, file, url="/v1/graphs", more=[bridge], id_property="zone").json()

    content = api.client.get(f"/v1/graphs/{graph['id']}/download").json()
    assert [edge[:2] for edge in content["edges"]] == [["1", "2"], ["2", "3"]]
    assert [feature["id"] for feature in content["geometry"]["features"]] == ["1", "2", "3"]
