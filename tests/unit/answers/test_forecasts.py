"""`Model.forecast` on counts whose true rates are known, and on real ones."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rnmf
from rnmf import samples
from rnmf.answers.forecasts import compute_forecast, forecast_frame
from rnmf.expectation.forecasting import forecast

MONDAY = np.datetime64("2024-01-01")
HOURS = [f"{hour:02}:00" for hour in range(24)]
VALUES = ["expected", "low", "high"]
FIELDS = {"region": "zone", "time": "time", "value": "count", "slot": "1h", "absent": "zero"}


def rates(days, regions=3, size=60.0):
    """Commuters' peaks from Monday to Friday, and a quieter noon at weekends."""
    hour = np.arange(24)[:, None]
    working = 0.2 + np.exp(-((hour - 8) ** 2) / 4) + np.exp(-((hour - 17) ** 2) / 6)
    resting = 0.1 + 0.4 * np.exp(-((hour - 13) ** 2) / 12)
    week = np.where(np.arange(days) % 7 < 5, working, resting)
    return size * np.linspace(1, 3, regions)[:, None, None] * week


def draw(rate):
    return np.random.default_rng(0).poisson(rate).astype(float)


def dataset(counts, first=MONDAY, rows=HOURS, step=1):
    dates = (first + step * np.arange(counts.shape[2])).astype(str).tolist()
    regions = [f"r{at:03}" for at in range(len(counts))]
    return rnmf.Dataset.of(counts, regions=regions, rows=rows, columns=dates)


def lines(counts, first=MONDAY):
    """List only what happened."""
    region, hour, day = np.nonzero(counts > 0)
    times = first.astype("datetime64[ms]") + (24 * day + hour).astype("timedelta64[h]")
    zones = [f"r{at:03}" for at in region]
    return pl.DataFrame({"zone": zones, "time": times, "count": counts[region, hour, day]})


def fit(data):
    return rnmf.fit(data, rank=1, max_iter=2)


def cube(frame, name="expected"):
    """Give whole days as regions x slots x days."""
    shape = [frame[axis].n_unique() for axis in ("region", "column", "row")]
    return frame[name].to_numpy().reshape(shape).transpose(0, 2, 1)


def error(estimate, truth):
    return np.abs(estimate - truth).sum() / truth.sum()


def held(frame, counts):
    return np.mean((cube(frame, "low") <= counts) & (counts <= cube(frame, "high")))


RATES = rates(63)
COUNTS = draw(RATES)


@pytest.fixture(scope="module")
def model():
    return fit(dataset(COUNTS[..., :56]))


@pytest.fixture(scope="module")
def lines_model():
    return fit(rnmf.Dataset.read(lines(COUNTS[..., :56]), **FIELDS))


def morning(factor=1.0):
    counts = np.round(COUNTS[..., 56:57] * factor)
    counts[:, 10:] = np.nan
    return counts


def test_a_week_is_near_the_true_rates_and_its_intervals_hold(model):
    frame = model.forecast()
    assert frame.columns == ["region", "row", "column", *VALUES]
    assert frame.row(0)[:3] == ("r000", "00:00", "2024-02-26")
    assert frame.row(-1)[:3] == ("r002", "23:00", "2024-03-03")
    assert error(cube(frame), RATES[..., 56:]) < 0.045
    assert 0.85 < held(frame, COUNTS[..., 56:]) < 0.95
    assert 0.4 < held(model.forecast(level=0.5), COUNTS[..., 56:]) < 0.6
    assert (frame["high"] % 1 == 0).all()


def test_intervals_far_ahead_allow_for_a_trend():
    counts = draw(rates(112) * np.exp(np.arange(112) / 150))
    frame = fit(dataset(counts[..., :70])).forecast(42, by="total")
    assert (frame["high"].to_numpy() > counts[..., 70:].sum((0, 1)))[-14:].mean() > 0.8


def test_tomorrow_is_the_same_however_it_is_asked_for(model):
    tomorrow = model.forecast().filter(column="2024-02-26", region="r001")
    assert_frame_equal(model.forecast(1, region="r001"), tomorrow)


def test_given_days_count_as_if_they_had_been_fitted(model):
    earlier, newer = fit(dataset(COUNTS[..., :50])), COUNTS[..., 50:56]
    assert_frame_equal(earlier.forecast(2, dataset(newer, MONDAY + 50)), model.forecast(2))
    assert_frame_equal(earlier.forecast(2, newer), model.forecast(2))


def test_every_form_of_this_morning_gives_the_rest_of_today(model, lines_model):
    rest = model.forecast(1, morning())
    assert rest["row"].to_list() == HOURS[10:] * 3
    assert rest["column"].unique().to_list() == ["2024-02-26"]
    so_far = np.concatenate([COUNTS[..., :56], morning()], 2)
    early, late = morning(), morning()
    early[:, 6:], late[:, :6] = np.nan, np.nan
    until_six = lines(np.concatenate([COUNTS[..., :56], early], 2))
    for same in (
        model.forecast(1, dataset(morning()[:, :10], MONDAY + 56, HOURS[:10])),
        lines_model.forecast(1, lines(morning(), MONDAY + 56)),
        fit(dataset(so_far)).forecast(1),
        fit(rnmf.Dataset.read(lines(so_far), **FIELDS)).forecast(1),
        fit(rnmf.Dataset.read(until_six, **FIELDS)).forecast(1, lines(late, MONDAY + 56)),
    ):
        assert_frame_equal(same, rest)


def test_a_shop_that_has_closed_for_the_night_gets_tomorrow():
    counts = COUNTS[..., :28] * (np.arange(24) < 20)[:, None]
    frame = fit(rnmf.Dataset.read(lines(counts), **FIELDS)).forecast(1)
    assert frame["column"].unique().to_list() == ["2024-01-29"]
    assert cube(frame)[:, 20:].max() < 0.3


def test_a_slow_morning_lowers_the_afternoon():
    weather = np.exp(np.random.default_rng(1).normal(0, 0.25, 56))
    model = fit(dataset(draw(RATES[..., :56] * weather)))
    slow = model.forecast(1, morning(0.6))["expected"].sum()
    assert 0.5 < slow / RATES[:, 10:, 56].sum() < 0.75


def test_totals_add_up_and_have_narrower_intervals_than_their_cells_together(model):
    arrays = compute_forecast(model, 3, rnmf.Dataset.of(dataset(morning(), MONDAY + 56)))
    cells = forecast_frame(model, arrays)
    for by, keys in (
        ("day", ["region", "column"]),
        ("slot", ["row", "column"]),
        ("total", ["column"]),
    ):
        totals = forecast_frame(model, arrays, by=by)
        assert totals.columns == [*keys, *VALUES]
        sums = cells.group_by(keys, maintain_order=True).agg(pl.col(VALUES).sum())
        seen = (totals["expected"] - sums["expected"]).sum()
        assert seen == pytest.approx(0 if by == "slot" else np.nansum(morning()), abs=0.1)
        assert (totals["high"] - totals["low"] < 0.8 * (sums["high"] - sums["low"])).all()
    assert_frame_equal(totals, model.forecast(3, morning(), by="total"))


def test_the_intervals_of_totals_allow_for_days_that_move_every_cell():
    counts = draw(rates(140, 12) * np.exp(np.random.default_rng(2).normal(0, 0.2, 140)))
    totals = fit(dataset(counts[..., :112])).forecast(28, by="total")
    truth = counts[..., 112:].sum((0, 1))
    assert (
        np.mean((totals["low"].to_numpy() <= truth) & (truth <= totals["high"].to_numpy())) > 0.78
    )


def test_a_lasting_shift_is_followed_and_one_odd_day_is_not():
    counts = COUNTS[..., :56].copy()
    counts[0, :, 50:] = np.round(counts[0, :, 50:] / 2)
    counts[1, :, 52] *= 5
    counts[2, :, 49] = 0
    ratios = cube(fit(dataset(counts)).forecast()).sum((1, 2)) / RATES[..., 56:].sum((1, 2))
    assert ratios == pytest.approx([0.5, 1, 1], abs=0.1)


def test_holidays_are_forecast_as_holidays_and_outlive_the_model_file(tmp_path):
    first = np.datetime64("2024-04-29")  # Then come Memorial Day, Juneteenth and 4 July.
    rate = rates(67)
    rate[..., [28, 51, 66]] = rate[..., 6:7]
    data = rnmf.Dataset.read(lines(draw(rate)[..., :66], first), holidays="US", **FIELDS)
    fit(data).save(tmp_path / "model.rnmf")
    frame = rnmf.Model.load(tmp_path / "model.rnmf").with_data(data).forecast(1)
    assert frame["column"][0] == "2024-07-04"
    assert (
        error(cube(frame), rate[..., 66:]) < 0.25 < error(rates(67)[..., 66:], rate[..., 66:]) / 4
    )


def test_minor_holidays_are_neither_taken_for_days_off_nor_dilute_those():
    first = np.datetime64("2024-08-26")  # Then come Labor, Columbus, Election and Veterans Day.
    rate = rates(95)
    rate[..., [7, 94]] = rate[..., 6:7]  # The last is Thanksgiving.
    counts = draw(rate)
    for day, limit in ((71, 0.08), (94, 0.35)):
        data = rnmf.Dataset.read(lines(counts[..., :day], first), holidays="US-NY", **FIELDS)
        assert error(cube(fit(data).forecast(1)), rate[..., day : day + 1]) < limit


def test_an_event_is_expected_to_do_what_it_did_before():
    matches = [16, 25, 37, 46, 58]
    rate = RATES.copy()
    rate[0, 19:23, matches] *= 4
    events = {(MONDAY + day).astype(date): "Home match" for day in matches}
    data = rnmf.Dataset.read(lines(draw(rate)[..., :56]), events=events, **FIELDS)
    expected = cube(fit(data).forecast())
    assert expected[0, 19:23, 2].sum() == pytest.approx(rate[0, 19:23, 58].sum(), rel=0.2)
    assert error(expected, rate[..., 56:]) < 0.06


def test_one_region_needs_no_graph_and_one_week_suffices():
    frame = fit(dataset(COUNTS[2:, :, 7:14])).forecast()
    assert error(cube(frame), RATES[2:, :, 14:21]) < 0.1
    assert held(frame, COUNTS[2:, :, 14:21]) > 0.8


def test_a_late_sensor_is_forecast_and_one_without_data_is_not():
    counts = COUNTS[..., :56].copy()
    counts[0], counts[1, :, :46] = np.nan, np.nan
    model = fit(dataset(counts))
    expected = cube(model.forecast())
    assert np.isnan(expected[0]).all()
    assert error(expected[1], RATES[1, :, 56:]) < 0.15
    totals = model.forecast(by="total")["expected"].to_numpy()
    assert totals == pytest.approx(np.nansum(expected, (0, 1)), rel=1e-4)


def test_sparse_counts_keep_their_total():
    rate = rates(63, 40, 0.05)
    counts = draw(rate)
    frame = fit(dataset(counts[..., :56])).forecast()
    assert frame["expected"].sum() == pytest.approx(rate[..., 56:].sum(), rel=0.12)
    assert held(frame, counts[..., 56:]) > 0.88


def test_one_busy_region_among_many_empty_ones_has_intervals_of_its_own():
    rate = rates(35, 120, 0.05)
    rate[0] = rates(35, 1, 15)[0]
    counts = draw(rate)
    frame = fit(dataset(counts[..., :28])).forecast(region="r000")
    assert frame.filter(pl.col("expected") > 10)["low"].min() > 0
    assert 0.85 < held(frame, counts[:1, :, 28:]) < 0.98


def test_nothing_but_zeros_is_forecast_as_next_to_nothing():
    counts = np.zeros((2, 24, 21))
    counts[0] = COUNTS[0, :, :21]
    assert fit(dataset(counts)).forecast(region="r001")["high"].max() < 0.1


@pytest.mark.parametrize("unit", [1e-20, 0.25, 1e20])
def test_the_unit_does_not_matter(model, unit):
    scaled = fit(dataset(COUNTS[..., :56] * unit)).forecast(2)
    assert scaled[VALUES].to_numpy() / unit == pytest.approx(
        model.forecast(2)[VALUES].to_numpy(), rel=0.01
    )


@pytest.mark.parametrize(("period", "row", "column"), [
    ("day", "00:00", "2024-02-24"), ("week", "Sat", "2024-02-19"), ("year", "02-24", "2024-01-01"),
])  # fmt: skip
def test_daily_totals_in_any_period(period, row, column):
    fields = FIELDS | {"slot": "1d", "period": period}
    frame = fit(rnmf.Dataset.read(lines(COUNTS[..., :54]), **fields)).forecast()
    assert frame.row(0)[1:3] == (row, column)
    assert error(frame["expected"].to_numpy(), RATES[..., 54:61].sum(1).ravel()) < 0.04


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_weekly_totals_that_were_read_from_lines(absent):
    counts = np.zeros((3, 1, 134))
    counts[..., ::7] = draw(np.full((3, 1, 20), 5000))
    counts[1, 0, 126] = 8000
    fields = FIELDS | {"slot": "1w", "absent": absent}
    model = fit(rnmf.Dataset.read(lines(counts), **fields))
    frame = model.forecast(14, by="day")
    assert frame["column"].to_list() == ["2024-05-20", "2024-05-27"] * 3
    assert frame["expected"].to_numpy() == pytest.approx(5000, rel=0.1)
    told = model.alerts().select("region", "column", "observed", "expected")
    assert told.row(0) == ("r001", "2024-05-06", 8000, pytest.approx(5000, rel=0.1))


def test_a_sensor_that_counted_nothing_until_lately_is_forecast_at_its_new_level():
    counts = COUNTS[..., :56].copy()
    counts[1, :, :52] = 0
    assert error(cube(fit(dataset(counts)).forecast())[1], RATES[1, :, 56:]) < 0.25


def test_a_sensor_that_came_back_twice_leaves_the_intervals_of_others_alone(model):
    counts = COUNTS[..., :56].copy()
    counts[0, :, :25] = counts[0, :, 31:45] = 0
    frames = (each.forecast(by="day", region="r001") for each in (fit(dataset(counts)), model))
    width, usual = ((frame["high"] - frame["low"]).mean() for frame in frames)
    assert width < 2 * usual


def test_closed_days_do_not_open_the_intervals_of_the_others_down_to_zero():
    counts = draw(np.tile([900.0] * 6 + [0], (1, 1, 12)))
    frame = fit(dataset(counts, rows=["00:00"])).forecast()
    assert frame["low"].to_list() == pytest.approx([840] * 6 + [0], abs=55)
    assert frame["expected"][-1] < 20


def test_weekly_totals():
    counts = draw(np.full((3, 1, 20), 5000))
    frame = fit(dataset(counts, rows=["00:00"], step=7)).forecast(14)
    assert frame["column"].to_list() == ["2024-05-20", "2024-05-27"] * 3
    assert frame["expected"].to_numpy() == pytest.approx(5000, rel=0.04)


@pytest.mark.parametrize(("first", "hour", "length"), [("2024-02-12", 2, 0), ("2024-10-07", 1, 2)])
def test_a_clock_change_ahead_skips_or_doubles_an_hour(first, hour, length):
    source = lines(COUNTS[..., :27], np.datetime64(first))
    plain = fit(rnmf.Dataset.read(source, **FIELDS)).forecast(1)
    local = fit(rnmf.Dataset.read(source, timezone="America/New_York", **FIELDS)).forecast(1)
    changed = pl.col("row") == HOURS[hour]
    assert_frame_equal(local.filter(~changed), plain.filter(~changed))
    assert local.filter(changed).height == (3 if length else 0)
    usual = plain.filter(changed)["expected"].sum()
    assert local.filter(changed)["expected"].sum() == pytest.approx(length * usual)


@pytest.mark.parametrize(("arguments", "message"), [
    ({"days": 0}, "whole number"),
    ({"days": 2.5}, "whole number"),
    ({"days": 10**9}, "at most 91 days"),
    ({"level": 90}, "between 0 and 1"),
    ({"by": "month"}, "cell, day, slot, total"),
    ({"by": "total", "region": "r000"}, "takes no region"),
    ({"region": "elsewhere"}, "no region"),
    ({"timezone": "UTC"}, "raw lines"),
    ({"given": dataset(COUNTS[..., :3])}, "before the model's last"),
    ({"given": dataset(COUNTS[..., :3], MONDAY + 3650)}, "has 3 among the 800 up to .* 2033"),
    ({"given": np.ones((3, 5, 1))}, "24 rows"),
])  # fmt: skip
def test_bad_requests_are_named(model, arguments, message):
    with pytest.raises(rnmf.InputError, match=message):
        model.forecast(**arguments)


def test_what_the_model_lacks_is_named(model, tmp_path):
    model.save(tmp_path / "model.rnmf")
    monthly = dataset(np.ones((1, 1, 20)), rows=["00:00"], step=30)
    for lacking, message in (
        (rnmf.Model.load(tmp_path / "model.rnmf"), "needs the data"),
        (fit(COUNTS), "needs a calendar"),
        (fit(dataset(COUNTS[..., :6])), "at least 7 days of history, and the data has 6"),
        (fit(monthly), "a date every 30 days"),
        (fit(rnmf.Dataset.read(lines(COUNTS), **FIELDS | {"slot": "1mo"})), "not months"),
    ):
        with pytest.raises(rnmf.InputError, match=message):
            lacking.forecast()
        with pytest.raises(rnmf.InputError, match=message):
            compute_forecast(lacking, 7)


def test_real_counts_are_forecast_better_than_by_the_weekday_mean():
    fields = {"region": "sensor", "time": "time", "value": "count", "slot": "1h"}
    data = rnmf.Dataset.read(
        samples.AUCKLAND / "counts.parquet", start="2023-02-01", end="2023-09-30", **fields
    )
    counts, ours, theirs = np.array(data.matrices), 0, 0
    model = fit(dataset(counts[..., :130]))
    for origin in (140, 170, 200):
        truth = counts[..., origin : origin + 7]
        ours += np.nansum(np.abs(cube(model.forecast(7, counts[..., 130:origin])) - truth))
        weeks = counts[..., origin - 28 : origin].reshape(21, 24, 4, 7)
        theirs += np.nansum(np.abs(weeks.mean(2) - truth))
    assert ours < 0.95 * theirs


def test_very_regular_counts_are_forecast_better_than_by_their_weekday_means():
    rate = rates(42, regions=10, size=200)
    counts = draw(rate)[:, :, :35]
    means = counts.reshape(10, 24, 5, 7).mean(2)
    expected = cube(fit(dataset(counts)).forecast())
    assert error(expected, rate[:, :, 35:]) < 0.75 * error(means, rate[:, :, 35:])


def test_plain_means_have_no_say_on_a_day_that_began_unlike_them(monkeypatch):
    counts = draw(rates(59, regions=10, size=200))
    counts[:, :, 58] = counts[:, :, 55]
    counts[:, 12:, 58] = np.nan
    model = fit(dataset(counts))
    blended = cube(model.forecast(1))
    monkeypatch.setattr(forecast, "weigh_pulls", lambda *_: np.zeros(4))
    assert error(blended, cube(model.forecast(1))) < 0.01
