"""Good data that looks like a fault, a meter or a total, read at once and night by night."""

import numpy as np
import pandas as pd
import pytest

from rnmf import Dataset

LONG = {"region": "sensor", "time": "at", "value": "n", "slot": "1h"}
DAILY = LONG | {"slot": "1d"}


def counts(days, every="1h", scale=1):
    start = pd.Timestamp("2024-01-01")
    at = pd.date_range(start, start + pd.Timedelta(days=days), freq=every, inclusive="left")
    rate, rng = scale * (10 + 90 * np.sin(np.pi * at.hour / 24) ** 2), np.random.default_rng(0)
    frames = [pd.DataFrame({"sensor": one, "at": at, "n": rng.poisson(rate)}) for one in "ABCD"]
    return pd.concat(frames, ignore_index=True)


def during(frame, first, stop):
    return (frame.sensor == "A") & (frame["at"] >= first) & (frame["at"] < stop)


def reading(frame, where, value):
    return frame.assign(n=frame.n.mask(where, value))


def nightly(frame, first, fields):
    day = frame["at"].dt.day
    data = Dataset.read(frame[day < first], **fields)
    for night in range(first, day.max() + 1):
        data = Dataset.read(frame[day == night], extend=data)
    return data


def warnings(data):
    return " ".join(data.report["warnings"])


@pytest.mark.parametrize(("first", "missing"), [("2024-01-15", False), ("2024-01-15 11:00", True)])
def test_a_place_with_opening_hours_closes_for_whole_days(first, missing):
    open_hours = counts(42)
    open_hours = reading(open_hours, ~open_hours["at"].dt.hour.between(8, 17), 0)
    data = Dataset.read(reading(open_hours, during(open_hours, first, "2024-01-29"), 0), **LONG)
    assert bool(data.missing_cells) == missing
    assert "'A' reads 0" in warnings(data)


@pytest.mark.parametrize("days", [366, 730])
def test_a_seasonal_station_keeps_its_winters(days):
    frame = counts(days, "1D", 30)
    winter = (frame.sensor == "A") & ~frame["at"].dt.month.between(5, 9)
    assert not Dataset.read(reading(frame, winter, 0), **DAILY).missing_cells


@pytest.mark.parametrize("level", [200 * 1.06 ** np.arange(60), 5000 + 200 * np.arange(60)])
def test_growing_counts_are_no_meter(level):
    frame = counts(60, "1D").assign(n=np.random.default_rng(0).poisson(np.tile(level, 4)))
    assert Dataset.read(frame, **DAILY).total == frame.n.sum()


def test_a_meter_of_even_traffic_is_pointed_out():
    frame = counts(30, "1D", 30)
    meter = frame.assign(n=frame.groupby("sensor").n.cumsum())
    assert "cumulative" in warnings(Dataset.read(meter, **DAILY))


@pytest.mark.parametrize(
    ("lines", "total"),
    [
        ("Total Wine,a,10 / Aldi,a,4 / Lidl,a,3 / Spar,a,3", 20),
        ("All Saints,a,105 / B,a,40 / C,a,30 / D,a,30", 205),
        ("Total,a,80 / BP,a,5 / BP,b,20 / Shell,c,25", 130),
        ("All stores,a,10 / Aldi,a,4 / Lidl,a,3 / Spar,a,3", 10),
        ("Gesamtergebnis,a,10 / Aldi,a,4 / Lidl,a,3 / Spar,a,3", 10),
    ],
)
def test_a_name_with_the_word_total_needs_evidence(lines, total, read):
    assert read(f"store,item,n / {lines}", row="store", column="item", value="n").total == total


@pytest.mark.parametrize(("every", "slot"), [("1min", "1h"), ("15min", "1h"), ("1D", "1d")])
def test_a_price_of_999_is_no_code(every, slot):
    rng = np.random.default_rng(0)
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 14 * 1440, 2000), "min")
    prices = rng.choice([5, 10, 20, 25, 49, 199, 999], 2000, p=[0.165] * 6 + [0.01])
    sales = pd.DataFrame({"sensor": "A", "at": at.floor(every), "n": prices})
    assert Dataset.read(sales, **LONG | {"slot": slot}, absent="zero").total == prices.sum()


def test_a_status_may_tell_what_was_counted(read):
    lines = "sensor,at,n,status / A,2024-01-01,30,delivered / A,2024-01-01,3,failed"
    data = read(lines, **DAILY)
    assert (data.total, "missing_if" in warnings(data)) == (33, True)


def test_a_shop_that_opens_at_half_past_has_whole_first_slots(cells):
    frame = counts(9, "15min")
    frame = frame[frame["at"].dt.strftime("%H:%M").between("08:30", "17:45")]
    frame = frame[~during(frame, "2024-01-09 08:30", "2024-01-09 08:45")]
    fields = LONG | {"absent": "missing"}
    found = cells(Dataset.read(frame, **fields))
    assert found["A", "08:00", "2024-01-08"]
    assert found["A", "08:00", "2024-01-09"] is None
    assert cells(nightly(frame, 7, fields)) == found


def test_half_the_readings_of_a_whole_day_are_no_change_of_pace():
    frame, fields = counts(9, "15min"), LONG | {"absent": "missing"}
    frame = frame[~(during(frame, "2024-01-08", "2024-01-09") & (frame["at"].dt.minute >= 30))]
    assert Dataset.read(frame, **fields).missing_cells == 24
    assert nightly(frame, 7, fields).missing_cells == 24


@pytest.mark.parametrize(
    ("first", "stop", "value", "missing"),
    [
        ("2024-01-08 23:00", "2024-01-09 02:00", 9040, 3),
        ("2024-01-08 12:00", "2024-01-08 13:00", 999, 0),
    ],
    ids=["a code over midnight", "a true count on a quiet day"],
)
def test_a_night_is_judged_against_the_days_before(first, stop, value, missing, cells):
    frame = counts(9, scale=8)
    frame = reading(frame, during(frame, "2024-01-08", "2024-01-09"), frame.n // 4)
    frame = reading(frame, during(frame, first, stop), value)
    data = nightly(frame, 7, LONG)
    assert data.missing_cells == missing
    assert cells(data) == cells(Dataset.read(frame, **LONG))
