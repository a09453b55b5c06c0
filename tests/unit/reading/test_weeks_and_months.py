"""Slots of a week or a month: from totals, from days and from events."""

import numpy as np
import pandas as pd
import pytest

import rnmf
from rnmf import Dataset

FIELDS = {"region": "site", "time": "at", "value": "n"}


def lines(start, periods, every, n=10):
    at = pd.date_range(start, periods=periods, freq=every)
    return pd.concat(pd.DataFrame({"site": site, "at": at, "n": n}) for site in "AB")


def values(data):
    return np.array(data.matrices[0])[0].tolist()


@pytest.mark.parametrize("slot", ["1w", "7d", "1d"])
def test_weekly_totals_keep_their_weekday(slot, refusal):
    fields = FIELDS | {"slot": slot}
    data = Dataset.read(lines("2024-03-03", 4, "7D"), **fields)
    assert data.columns[0] == ("2024-03-03", "2024-03-10", "2024-03-17", "2024-03-24")
    later = Dataset.read(lines("2024-03-31", 1, "7D", 5), extend=data, window=3, **fields)
    assert (later.columns[0][0], values(later)) == ("2024-03-17", [10, 10, 5])
    assert later.report["lines_left_out"] == 0
    refusal("time", Dataset.read, lines("2024-04-02", 1, "7D"), extend=data)
    refusal("overlap", Dataset.read, lines("2024-03-24", 1, "7D"), extend=data)


@pytest.mark.parametrize(("every", "slot"), [("MS", "1d"), ("ME", "1mo")])
def test_monthly_totals(every, slot):
    frame = lines("2024-01-01", 6, every)
    early = frame["at"] < "2024-06-01"
    data = Dataset.read(frame[~early], extend=Dataset.read(frame[early], **FIELDS, slot=slot))
    assert data.columns[0] == tuple(f"2024-0{month}-01" for month in range(1, 7))
    assert (data.total, data.missing_cells) == (120, 0)


@pytest.mark.parametrize("months", ["2024-01,2024-02", "Jan 2024,February 2024"])
def test_months_across_the_top(months, read):
    data = read(f"site,{months} / A,1,2", layout="wide", region="site", slot="1mo")
    assert (data.columns[0], data.total) == (("2024-01-01", "2024-02-01"), 3)


@pytest.mark.parametrize(("value", "week"), [("n", 140), (None, 14)])
def test_days_add_up_to_weeks_at_once_and_night_by_night(value, week, cells):
    frame, fields = lines("2024-03-01", 40, "12h"), FIELDS | {"value": value, "slot": "1w"}
    data = Dataset.read(frame, **fields)
    assert data.columns[0][0] == "2024-02-26"
    assert values(data) == pytest.approx([np.nan, week, week, np.nan], nan_ok=True)
    nightly = Dataset.read(frame[frame["at"].dt.day < 13], **fields)
    for day in range(13, 21):
        nightly = Dataset.read(frame[frame["at"].dt.day == day], extend=nightly)
    assert cells(nightly) == cells(data)


@pytest.mark.parametrize(("absent", "second"), [("zero", 280), ("missing", None)])
def test_a_month_that_lacks_a_day(absent, second, cells):
    frame = lines("2024-01-01", 60, "D")
    data = Dataset.read(frame.iloc[:-1], **FIELDS, slot="1mo", absent=absent)
    assert list(cells(data).values()) == [310, 290, 310, second]


def test_an_unfinished_week_goes_on_from_a_download(tmp_path):
    frame = lines("2024-03-04", 14, "D")
    early = frame["at"] < "2024-03-14"
    Dataset.read(frame[early], **FIELDS, slot="1w").write(tmp_path / "a.npz", "npz")
    assert values(Dataset.read(frame[~early], extend=Dataset.read(tmp_path / "a.npz"))) == [70, 70]


def test_a_finished_week_is_corrected_only_as_a_whole(refusal):
    data = Dataset.read(lines("2024-03-04", 17, "D"), **FIELDS, slot="1w")
    refusal("overlap", Dataset.read, lines("2024-03-06", 1, "D"), extend=data, overlap="replace")
    data = Dataset.read(lines("2024-03-04", 7, "D", 1), extend=data, overlap="replace")
    assert values(Dataset.read(lines("2024-03-21", 4, "D"), extend=data)) == [7, 70, 70]


def test_a_start_between_two_totals_adds_no_week():
    dates = {"start": "2024-03-05", "end": "2024-03-20"}
    assert values(Dataset.read(lines("2024-03-03", 4, "7D"), **FIELDS, slot="1w", **dates)) == [
        10,
        10,
    ]


def test_months_have_no_forecast(refusal):
    model = rnmf.fit(Dataset.read(lines("2021-01-01", 36, "MS"), **FIELDS, slot="1mo"), rank=1)
    assert "months" in refusal("data", model.forecast)


def test_weeks_are_forecast():
    model = rnmf.fit(Dataset.read(lines("2024-01-01", 140, "D"), **FIELDS, slot="1w"), rank=1)
    frame = model.forecast(14, region="A")
    assert frame["column"].to_list() == ["2024-05-20", "2024-05-27"]
    assert frame["expected"].to_numpy() == pytest.approx(70, rel=0.1)
