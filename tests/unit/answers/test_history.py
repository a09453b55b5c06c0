"""Datasets of any period unfold to the same consecutive days, and fold back."""

import numpy as np
import polars as pl
import pytest

import rnmf
from rnmf.answers.history import Layout, history_of


def read_hours(first, last, **fields):
    times = np.arange(first, last, dtype="datetime64[h]").astype("datetime64[us]")
    lines = pl.DataFrame({"place": "a", "time": times, "count": np.arange(1, len(times) + 1)})
    return rnmf.Dataset.read(lines, region="place", time="time", value="count", **fields)


@pytest.mark.parametrize("period", ["day", "week", "year"])
def test_every_period_unfolds_to_the_same_days(period):
    data = read_hours("2023-02-20", "2024-03-04", slot="12h", period=period, aggregate="max")
    model = rnmf.fit(data, rank=1, max_iter=1)
    history, layout = history_of(model)

    timeline = history.counts[0].T.ravel() * history.unit
    assert np.array_equal(timeline[~np.isnan(timeline)], 12 * np.arange(1, 2 * 378 + 1))
    assert str(history.days[~np.isnan(history.counts[0, 0])][0].astype("M8[D]")) == "2023-02-20"
    folded = layout.fold(history.counts[0] * history.unit, data.columns[0])
    assert np.array_equal(folded, data.matrices[0], equal_nan=True)

    days = layout.place(data.columns[0])
    i, j = np.nonzero(days >= 0)
    rows, columns = layout.label(layout.row_slots[i], days[i, j])
    assert np.array_equal(rows, i)
    assert np.array_equal(columns, np.array(data.columns[0])[j])


def test_both_clock_changes_are_left_out():
    data = read_hours("2024-03-01", "2024-11-10", slot="1h", timezone="America/New_York")
    history, layout = history_of(rnmf.fit(data, rank=1, max_iter=1))
    assert layout.clock_changes() == [(2, 9, 0.0), (1, 247, 2.0)]
    assert np.argwhere(np.isnan(history.counts[0])).tolist() == [[1, 247], [2, 9]]


def test_newer_data_is_laid_over_the_fitted_days():
    def dataset(value, regions, columns):
        cells = np.full((len(regions), 1, len(columns)), value)
        return rnmf.Dataset.of(cells, regions=regions, rows=["00:00"], columns=columns)

    model = rnmf.fit(dataset(1.0, "ab", ["2024-01-02", "2024-01-01"]), rank=1, max_iter=1)
    history, _ = history_of(model, dataset(2.0, "bz", ["2024-01-02", "2024-01-04"]))
    expected = [[1, 1, np.nan, np.nan], [1, 2, np.nan, 2]]
    assert np.array_equal(history.counts[:, 0], expected, equal_nan=True)


def test_columns_a_week_apart_are_weekly_totals():
    weeks = ["2024-01-07", "2024-01-14", "2024-01-28"]
    data = rnmf.Dataset.of(np.ones((1, 3)), rows=["00:00"], columns=weeks)
    layout = Layout.of(rnmf.fit(data, rank=1, max_iter=1), "this")
    assert (layout.step, layout.length) == (7, 4)


def test_data_without_a_calendar_is_told_how_to_get_one():
    with pytest.raises(rnmf.InputError, match="a forecast needs a calendar"):
        history_of(rnmf.fit(np.ones((2, 3, 4)), rank=1), purpose="a forecast")
