"""A job's model, factors and history over HTTP."""

import io

import numpy as np
import polars as pl
import pytest

import rnmf
from rnmf.params import METHODS
from rnmf_service.store.models import load_factors

COUNTS = {label: np.random.default_rng(1).poisson(9, (6, 8)) for label in ("10", "2", "007")}
EDGES = [("007", "2"), ("2", "10")]
PARAMS = {"rank": 2, "max_iter": 10, "tol": 0}


def test_a_stored_model_is_the_one_that_the_library_fits(each_api):
    inputs = {"dataset": each_api.dataset(COUNTS), "graph": each_api.graph(EDGES)}
    url = f"/v1/models/{each_api.model(**inputs, params=PARAMS, name='nightly', tags=['a'])}"
    expected = rnmf.fit(COUNTS, EDGES, **PARAMS)

    model = each_api.client.get(url).json()
    factors = np.load(io.BytesIO(each_api.client.get(f"{url}/factors?format=npz").content))
    history = each_api.client.get(f"{url}/history").json()["items"]

    assert {**inputs, "name": "nightly", "version": rnmf.__version__}.items() <= model.items()
    assert (model["params"], model["converged"]) == (expected.params, False)
    assert model["metrics"]["rmse"] == expected.metrics["rmse"]
    assert [step["objective"] for step in history] == expected.history
    for region in COUNTS:
        np.testing.assert_array_equal(factors[f"basis/{region}"], expected.basis[region])
        np.testing.assert_array_equal(factors[f"weights/{region}"], expected.weights[region])
    assert each_api.client.get("/v1/models?tags=a").json()["items"] == [model]


def test_one_regions_factors_are_the_same_in_every_format(api):
    url = f"/v1/models/{api.model(dataset=api.dataset(COUNTS), params=PARAMS)}/factors"

    def get(format, region="007"):
        return api.client.get(url, params={"format": format, "region": region})

    basis = get("json").json()["basis"]
    tables = pl.read_csv(get("csv").content), pl.read_parquet(io.BytesIO(get("parquet").content))

    assert list(basis) == ["007"]
    for table in tables:
        values = table.filter(factor="basis")["value"]
        np.testing.assert_allclose(np.sort(values), np.sort(basis["007"], axis=None), rtol=1e-6)
    assert get("csv").headers["Content-Type"] == "text/csv; charset=utf-8"
    assert get("csv", region="7").json()["errors"][0]["field"] == "region"


@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_as_a_job(api, method):
    members = COUNTS["10"]
    inputs = {"dataset": api.dataset(COUNTS)}
    if METHODS[method].graph_over:
        regional = METHODS[method].graph_over == "regions"
        inputs["graph"] = api.graph(EDGES if regional else [(0, 1), (1, 2)])
    if method == "gnmf" or METHODS[method].inputs:
        inputs["dataset"] = api.dataset(members)
    if METHODS[method].inputs:
        inputs["totals"] = api.dataset(5 * members[:2])
        inputs["membership"] = api.dataset(np.tile(np.eye(2), (3, 1)))

    id = api.model(method=method, **inputs, validation=inputs["dataset"], params=PARAMS)

    model = api.client.get(f"/v1/models/{id}").json()
    assert {"method": method, **inputs}.items() <= model.items()
    assert model["metrics"]["validation"]["rmse"] < members.mean()


@pytest.mark.parametrize(
    "edges", [[("a", "b"), ("b", "c")], [("a", "b"), ("b", "c"), ("c", "e"), ("e", "spare")]]
)
def test_refits_that_add_regions_give_the_models_of_the_library(api, edges):
    counts = np.random.default_rng(0).poisson(5, (5, 6, 8))
    nights = [dict(zip("abcde"[:count], counts, strict=False)) for count in (3, 4, 5)]
    params = {"rank": 2, "alpha": 3, "max_iter": 20}
    local = rnmf.fit(nights[0], edges, **params)
    id = api.model(dataset=api.dataset(nights[0]), graph=api.graph(edges), params=params)

    for night in nights[1:]:
        response = api.client.post(f"/v1/models/{id}/refit", json={"dataset": api.dataset(night)})
        assert response.status_code == 202, response.text
        api.work()
        id, local = api.client.get(response.headers["Location"]).json()["model"], local.refit(night)

        stored = load_factors(api.store, id)
        assert (stored.regions, stored.warnings) == (tuple(night), local.warnings)
        assert stored.graph.triples() == local.graph.triples()
        for region in night:
            np.testing.assert_array_equal(stored.reconstruct(region), local.reconstruct(region))
