"""Gaps, forecasts and alerts over HTTP are those of the library, and are computed once."""

import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rnmf
from rnmf.expectation import threads
from rnmf_service.jobs.answers import PREPARERS
from rnmf_service.store import keys
from tests.counts import FIELDS, NEXT_DAY, simulate_lines

FITTED, NEW = simulate_lines()
MORNING = NEW.filter(pl.col("at").dt.hour() < 12)
CALENDAR = {"holidays": "US-NY", "events": ["2024-02-14 Parade", "2024-03-13 Parade"]}


@pytest.fixture(scope="module")
def local():
    return rnmf.fit(rnmf.Dataset.read(FITTED, **FIELDS, **CALENDAR), rank=2)


@pytest.fixture
def url(api):
    return f"/v1/models/{api.model(dataset=upload(api, FITTED, **CALENDAR), params={'rank': 2})}"


@pytest.fixture
def reader(api):
    return api.client_for(keys.FIRST_PROJECT, read_only=True)


@pytest.fixture
def prepared(monkeypatch):
    """List the kind of each answer that is computed."""
    kinds = []
    for kind, prepare in PREPARERS.items():

        def noting(store, question, prepare=prepare):
            kinds.append(question.kind)
            return prepare(store, question)

        monkeypatch.setitem(PREPARERS, kind, noting)
    return kinds


def upload(api, lines, **fields):
    response = api.client.post("/v1/datasets", files=as_file(lines), data=FIELDS | fields)
    return response.raise_for_status().json()["id"]


def as_file(lines, name="counts.csv"):
    return {"file": (name, lines.write_csv().encode())}


def assert_same(response, frame):
    assert response.status_code == 200, response.text
    if (kind := response.headers["Content-Type"]) == "application/json":
        given = pl.DataFrame(response.json()["items"], frame.schema)
    elif kind.startswith("text/csv"):
        given = pl.read_csv(response.content, schema=frame.schema)
    else:
        given = pl.read_parquet(io.BytesIO(response.content))
    assert len(frame)
    assert_frame_equal(given, frame)


def test_every_format_level_and_rate_is_cut_from_one_result(reader, url, local, prepared):
    cell = {"region": "a", "row": "08:00", "column": "2024-01-21"}
    for format, level, rate in (("json", 0.9, 0.01), ("csv", 0.5, 0.1), ("parquet", 0.99, 0.001)):
        both = {"format": format, "level": level}
        gaps = reader.get(f"{url}/cells", params=both | {"gaps_only": True})
        assert_same(gaps, local.cells(gaps_only=True, level=level))
        chosen = reader.post(f"{url}/expected", json=both | {"cells": [cell]})
        assert_same(chosen, local.expected([cell], level=level))
        for cut in ({}, {"by": "total"}, {"by": "day", "region": "b"}):
            assert_same(
                reader.get(f"{url}/forecast", params=both | cut), local.forecast(level=level, **cut)
            )
        alerts = reader.get(f"{url}/alerts", params={"format": format, "rate": rate})
        assert_same(alerts, local.alerts(rate=rate))

    assert prepared == ["estimates", "forecast", "alerts"]
    (worst,) = reader.get(f"{url}/alerts?top=1").json()["items"]
    assert (worst["region"], worst["kind"], worst["event"]) == ("b", "surge", "Parade")


@pytest.mark.parametrize(("call", "lines"), [("forecast", MORNING), ("alerts", NEW)])
def test_new_data_comes_as_a_file_as_lines_or_stored(
    api, reader, url, local, prepared, call, lines
):
    expected = local.forecast(given=lines) if call == "forecast" else local.alerts(lines)
    stored, url = upload(api, lines), f"{url}/{call}"

    for name in ("counts.csv", "another name.csv"):
        assert_same(reader.post(url, files=as_file(lines, name), data={"format": "csv"}), expected)
    assert prepared == [call]
    as_text = lines.with_columns(pl.col("at").cast(pl.String))
    assert_same(reader.post(url, json={"lines": as_text.to_dicts()}), expected)
    assert_same(reader.post(url, json={"dataset": stored}), expected)
    assert_same(reader.get(url, params={"dataset": stored}), expected)
    assert expected["column"][0] == NEXT_DAY


def test_json_comes_in_pages_that_skip_and_repeat_nothing(reader, url, local):
    items, query = [], {"format": "json", "page_size": 315, "page_token": ""}
    while query["page_token"] is not None:
        page = reader.get(f"{url}/cells", params=query).json()
        items, query["page_token"] = items + page["items"], page["next_page_token"]
        assert len(page["items"]) == 315
    assert_frame_equal(pl.DataFrame(items, local.cells().schema), local.cells())


def test_the_scores_of_a_large_model_are_prepared_once_too(
    reader, url, local, prepared, monkeypatch
):
    monkeypatch.setattr("rnmf_service.http.prepared.FEW_CELLS", 0)
    assert_same(reader.get(f"{url}/unusual-days"), local.unusual_days())
    assert_same(reader.get(f"{url}/unusual-region-days"), local.unusual_region_days())
    assert reader.get(f"{url}/file").is_success
    assert reader.post(f"{url}/projections", files=as_file(NEW)).is_success
    assert prepared == ["baselines"]


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("cells?level=90", None, "level"),
        ("cells?region=z", None, "no region 'z'"),
        ("forecast?days=0", None, "days"),
        ("forecast?days=100000", None, "at most"),
        ("forecast?region=z", None, "no region 'z'"),
        ("forecast?dataset=dataset_0", None, "no dataset"),
        ("alerts?rate=5", None, "rate"),
        ("alerts", {"lines": [{"zone": "a"}]}, "at"),
        ("alerts", {"encoding": "utf-16"}, "raw lines"),
        ("forecast", {"lines": [{}], "dataset": "dataset_0"}, "give one of"),
    ],
)
def test_a_bad_question_is_refused_before_any_work(reader, url, prepared, path, body, named):
    url = f"{url}/{path}"
    response = reader.get(url) if body is None else reader.post(url, json=body)
    assert (response.status_code, prepared) == (422, [])
    assert named in response.json()["detail"]


def test_data_with_no_gaps_needs_no_work_to_say_so(api, prepared):
    whole = upload(api, FITTED.filter(pl.col("zone") != "a"))
    response = api.client.get(f"/v1/models/{api.model(dataset=whole)}/cells?gaps_only=true")
    assert (len(response.text.splitlines()), prepared) == (1, [])
    assert "X-Rnmf-Warning" not in response.headers


def test_another_projects_dataset_is_no_new_data(api, url):
    theirs = api.dataset(rnmf.Dataset.read(NEW, **FIELDS), "other")
    assert "no dataset" in api.client.get(f"{url}/alerts?dataset={theirs}").json()["detail"]


def test_a_model_with_no_calendar_says_so_and_still_gives_its_cells(api):
    url = f"/v1/models/{api.model(dataset=api.dataset([[1, 2], [3, 4]]), params={'rank': 1})}"
    for call in ("forecast", "alerts"):
        assert "needs a calendar" in api.client.get(f"{url}/{call}").json()["detail"]
    assert len(api.client.get(f"{url}/cells").text.splitlines()) == 5


def test_new_days_with_too_little_before_them_are_told_in_a_header(api):
    early = pl.col("at") < pl.col("at").min() + pl.duration(days=10)
    model = api.model(dataset=upload(api, FITTED.filter(early)), params={"rank": 1})
    response = api.client.post(f"/v1/models/{model}/alerts", files=as_file(FITTED.filter(~early)))
    assert "the first 4 went unjudged" in response.headers["X-Rnmf-Warning"]


def test_a_worker_of_one_thread_prepares_answers_on_one(api, url, monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 4)
    monkeypatch.setattr(threads, "Thread", lambda **_: pytest.fail("a thread was started"))
    monkeypatch.setattr("rnmf_service.http.waiting.stand_in_for_worker", lambda *_: not api.work())
    api.configure(worker_threads=1)
    for question in ("cells", "forecast", "alerts"):
        assert api.client.get(f"{url}/{question}").status_code == 200
