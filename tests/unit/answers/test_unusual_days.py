import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse

from rnmf import Dataset, fit
from tests.models import dates, model_of, observed_only, town

STORAGES = [{}, {"store": sparse.csr_array}, {"store": observed_only, "absent": "missing"}]
DOUBLED = {"calendar": {"doubled": [["08:00", "2024-01-10"], ["08:00", "2030-01-01"]]}}


def holiday(counts):
    counts[:, :, 16] = counts[:, :, 6]


def test_a_working_day_that_looks_like_a_sunday_is_the_most_unusual():
    model = town(holiday)
    for weights in model.weights.values():
        weights[:, 16] = weights[:, 6]  # A fit explains the day perfectly well.
    first, second = model.unusual_days(2).to_dicts()

    assert (first["column"], first["percentile"]) == ("2024-01-17", 100)
    assert first["total"] == sum(matrix[:, 16].sum() for matrix in model.data.matrices)
    assert first["typical"] == pytest.approx(6120, rel=0.01)
    assert first["score"] > 20 > 2 > second["score"]
    assert model.unusual_days(None)["score"].median() == pytest.approx(1)


def test_a_region_day_is_judged_by_its_own_region():
    def fair(counts):
        counts[0] *= np.random.default_rng(1).uniform(0.7, 1.3, 56)
        counts[2, 12:15, 30] += 12

    model = town(fair)
    first = model.unusual_region_days(1)
    assert first["region", "column"].rows() == [("007", "2024-01-31")]
    assert first["deviance"].item() < model.unusual_days(1, region=10)["deviance"].item()
    assert_frame_equal(model.unusual_region_days(None).head(5), model.unusual_region_days(5))


def test_a_weekend_market_is_not_unusual_whenever_it_opens():
    counts = np.random.default_rng(0).poisson(200 * (np.arange(84) % 7 > 4), (3, 6, 84))
    rows = [f"{hour:02}:00" for hour in range(8, 14)]
    days = (np.datetime64("2024-01-01") + np.arange(84)).astype(str).tolist()
    model = fit(Dataset.of(counts, rows=rows, columns=days), rank=1)
    assert model.unusual_days(1)["score"].item() < 4


def gaps(counts):
    counts[:, :, 3] = counts[0, :, 4] = counts[:, 5:12, 5] = np.nan


@pytest.mark.parametrize("storage", STORAGES)
def test_missing_cells_do_not_make_a_day_unusual(storage):
    model = town(gaps, **storage)
    days = model.unusual_days(None)
    assert days["score"].max() < 2
    assert "2024-01-04" not in days["column"]
    assert len(model.unusual_region_days(None)) == 3 * 56 - 4
    assert_frame_equal(days, town(gaps).unusual_days(None))


@pytest.mark.parametrize("storage", STORAGES)
def test_the_doubled_hour_does_not_make_a_day_unusual(storage):
    def clocks_go_back(counts):
        counts[:, 8, 9] *= 2

    assert town(clocks_go_back, **storage).unusual_days()["score"].max() > 5
    days = town(clocks_go_back, about=DOUBLED, **storage).unusual_days(None)
    assert days["score"].max() < 2
    assert_frame_equal(days, town(clocks_go_back, about=DOUBLED).unusual_days(None))


@pytest.mark.parametrize("columns", [None, dates(7)])
def test_an_odd_column_is_found_without_dates_or_with_one_week(columns):
    weights = np.array([[100.0, 101, 20, 99, 100, 102, 98]])
    basis = np.full((4, 1), 0.25)
    model = model_of(Dataset.of(basis @ weights, columns=columns), [basis], [weights])
    assert model.unusual_days(1)["column"].item() == model.columns[0][2]


def sparse_city(quiet_share):
    """A trip in one cell of ten, for eight weeks. Day 16 has `quiet_share` of the usual trips."""
    rates = np.full((300, 24, 56), 0.1)
    rates[:, :, 16] *= quiet_share
    data = Dataset.of(np.random.default_rng(0).poisson(rates), columns=dates(56))
    return model_of(data, [np.full((24, 1), 1 / 24)] * 300, [np.full((1, 56), 2.4)] * 300)


def test_a_quiet_day_stands_out_of_sparse_counts_and_chance_does_not():
    model = sparse_city(0.73)
    first, second = model.unusual_days(2).to_dicts()
    assert first["column"] == "2024-01-17"
    assert first["score"] > 5 > 2 > second["score"]
    assert first["deviance"] < model.unusual_days(None)["deviance"].median()
    projected = model.project(model.data).scores.row(16, named=True)
    assert projected == pytest.approx(first)
    assert sparse_city(1).unusual_days(1)["score"].item() < 2


def test_a_closed_region_outranks_a_stray_trip_in_an_empty_one():
    rates = np.array([3.0] + [0.0] * 99)
    counts = np.random.default_rng(0).poisson(rates[:, None, None], (100, 24, 56))
    counts[0, :, 16], counts[5, 3, 20] = 0, 1
    weights = [np.full((1, 56), 24 * rate) for rate in rates]
    model = model_of(
        Dataset.of(counts, columns=dates(56)), [np.full((24, 1), 1 / 24)] * 100, weights
    )
    first, second = model.unusual_region_days(2).to_dicts()
    assert (first["region"], first["column"]) == ("0", "2024-01-17")
    assert first["score"] > 5 * second["score"]
