"""Gaps and expected values of counts that were drawn around known means."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rnmf
from rnmf.answers import cells
from rnmf.expectation.filling import estimates, kriging, spectrum

MONDAY = np.datetime64("2024-01-01")


def draw(regions=8, slots=12, days=70, size=60, seed=0):
    """Give Poisson counts and their means, with quiet weekends and days that vary for all."""
    rng = np.random.default_rng(seed)
    profile = 1.2 + np.sin(np.arange(slots) * 6 / slots - 2 + rng.random((regions, 1)))
    by_day = np.where(np.arange(days) % 7 > 4, 0.4, 1) * rng.lognormal(0, 0.1, days)
    means = size * rng.lognormal(0, 0.7, (regions, 1, 1)) * profile[..., None] * by_day
    return rng.poisson(means).astype(float), means


def fit(counts, graph=None, step=1):
    _, slots, days = counts.shape
    rows = [f"{24 // slots * slot:02}:00" for slot in range(slots)]
    columns = (MONDAY + step * np.arange(days)).astype(str).tolist()
    return rnmf.fit(rnmf.Dataset.of(counts, rows=rows, columns=columns), graph, rank=1, max_iter=5)


def lose(counts, shape, share=0.1):
    lost = np.broadcast_to(np.random.default_rng(1).random(shape) < share, counts.shape)
    return np.where(lost, np.nan, counts), lost


def table(model, **asked):
    frame, shape = model.cells(**asked), (len(model.regions), len(model.rows), -1)
    return [frame[name].to_numpy().reshape(shape) for name in ("expected", "low", "high")]


def error(estimate, truth, where):
    return np.abs(estimate - truth)[where].sum() / truth[where].sum()


@pytest.mark.parametrize(
    ("shape", "share", "most"),
    [((8, 12, 70), 0.1, 0.04), ((8, 1, 70), 0.1, 0.04), ((8, 12, 70), 0.8, 0.08)],
    ids=["cells", "days", "heavy"],
)
def test_gaps_are_near_their_means_and_intervals_hold(shape, share, most):
    counts, means = draw()
    holed, lost = lose(counts, shape, share)
    model = fit(holed, [(at, at + 1) for at in range(7)])
    expected, low, high = table(model)

    assert error(expected, means, lost) < most
    assert expected[lost].sum() == pytest.approx(counts[lost].sum(), rel=0.03)
    inside = (low <= counts) & (counts <= high)
    assert 0.85 < inside[lost].mean() < 0.95
    assert 0.85 < inside[~lost].mean() < 0.95
    _, low, high = table(model, level=0.5)
    assert 0.42 < ((low <= counts) & (counts <= high))[lost].mean() < 0.58
    assert np.array_equal(model.fill(3), np.where(lost, expected, counts)[3])


@pytest.mark.parametrize(("regions", "slots"), [(8, 12), (1, 12), (8, 1), (1, 1)])
def test_a_day_that_every_region_lost_is_filled_as_its_weekday(regions, slots):
    counts, means = draw(regions, slots, size=400)
    counts[:, :, [34, 36]] = np.nan
    sunday, tuesday = table(fit(counts))[0].sum((0, 1))[[34, 36]]
    usual = means.sum((0, 1)).reshape(-1, 7).mean(0)
    assert (sunday, tuesday) == pytest.approx((usual[6], usual[1]), rel=0.15)


def test_lost_days_and_other_gaps_each_have_intervals_that_hold():
    counts, _ = draw(days=560)
    counts[0] = 0
    holed, days = lose(counts, (1, 1, 560))
    holed, cells = lose(holed, counts.shape)
    _, low, high = table(fit(holed))
    inside = ((low <= counts) & (counts <= high))[1:]
    assert 0.85 < inside[days[1:]].mean() < 0.95
    assert 0.85 < inside[(cells & ~days)[1:]].mean() < 0.95
    assert (high - low)[days].mean() > 1.2 * (high - low)[cells & ~days].mean()
    assert not high[0].any()


def test_an_odd_day_hardly_pulls_down_a_lost_day_of_its_weekday():
    counts, _ = draw(size=400)
    counts[:, :, 30] = np.nan
    plain = table(fit(counts))[0][:, :, 30].sum()
    counts[:, :, 23] //= 5
    # The mean of the nine other such weekdays falls by 9%.
    assert table(fit(counts))[0][:, :, 30].sum() == pytest.approx(plain, rel=0.08)


def test_a_lost_christmas_day_follows_the_one_before():
    counts, means = draw(regions=3, slots=4, days=730, size=400)
    counts[:, :, 359] //= 10
    counts[:, :, 724] = np.nan
    assert str(MONDAY + 724) == "2025-12-25"
    filled = table(fit(counts))[0][:, :, 724]
    assert filled.sum() == pytest.approx(means[:, :, 359].sum() / 10, rel=0.3)


def test_a_lost_holiday_follows_the_other_holidays():
    days = pl.date_range(pl.date(2024, 5, 1), pl.date(2024, 9, 30), eager=True).cast(str)
    holidays = ["2024-05-27", "2024-06-19", "2024-07-04", "2024-09-02"]
    counts = np.random.default_rng(0).poisson(np.where(days.is_in(holidays), 300, 1000))
    lines = pl.DataFrame({"day": days, "count": counts}).filter(pl.col("day") != "2024-07-04")
    fields = {"time": "day", "value": "count", "slot": "1d", "absent": "missing", "holidays": "US"}
    gaps = (
        rnmf.fit(rnmf.Dataset.read(lines, **fields), rank=1).cells(gaps_only=True).drop_nulls("low")
    )
    assert gaps["expected"].to_list() == pytest.approx([300], rel=0.15)


def test_a_sensor_installed_late_follows_the_others():
    counts, means = draw()
    counts[0, :, :45] = np.nan
    assert error(table(fit(counts))[0], means, np.isnan(counts)) < 0.07


def test_a_late_sensor_had_the_level_of_its_time_and_wider_intervals_long_before():
    means = draw(days=280)[1] * np.where(np.arange(280) < 100, 3, 1)
    counts = np.random.default_rng(0).poisson(means).astype(float)
    counts[0, :, :220] = np.nan
    expected, low, high = (each[0] for each in table(fit(counts)))
    assert expected[:, :100].sum() == pytest.approx(means[0, :, :100].sum(), rel=0.05)
    assert (high - low)[:, 105:119].mean() > 1.1 * (high - low)[:, 203:217].mean()


def test_a_long_outage_of_every_region_is_filled_by_weekday():
    counts, means = draw(regions=3, slots=4, days=700)
    counts[:, :, 100:600] = np.nan
    assert error(table(fit(counts))[0], means, np.isnan(counts)) < 0.15


def test_weekly_totals_follow_their_trend():
    means = np.linspace(1000, 3000, 60) * np.arange(1, 4)[:, None, None]
    holed, lost = lose(np.random.default_rng(0).poisson(means), (1, 1, 60))
    assert error(table(fit(holed, step=7))[0], means, lost) < 0.04


def test_sparse_counts_keep_their_totals():
    counts, means = draw(regions=40, size=0.08)
    holed, lost = lose(counts, (40, 1, 70), 0.2)
    expected, low, high = table(fit(holed))
    assert expected[lost].sum() == pytest.approx(means[lost].sum(), rel=0.1)
    assert error(expected, means, lost) < 0.4
    assert ((low <= counts) & (counts <= high))[lost].mean() > 0.88


@pytest.mark.parametrize("whole", [True, False])
def test_no_answer_depends_on_the_unit(whole):
    counts, means = draw(regions=4, days=28)
    holed, _ = lose(counts if whole else counts + means % 1, counts.shape)
    usual = table(fit(holed))
    for unit in (1e-9, 3.7e12):
        np.testing.assert_allclose(np.array(table(fit(holed * unit))) / unit, usual, 0.01, 0.05)


def test_an_observed_cell_is_judged_without_itself():
    counts, means = draw()
    counts[2, 6, 30] *= 4
    expected, _, high = table(fit(counts))
    assert expected[2, 6, 30] == pytest.approx(means[2, 6, 30], rel=0.25)
    assert high[2, 6, 30] < counts[2, 6, 30] / 2


def test_empty_and_unobserved_regions_get_no_invented_interval():
    counts, _ = draw(regions=4, days=14)
    counts[0], counts[1], counts[1:, 3, 3] = np.nan, 0, np.nan
    model = fit(counts)
    assert np.array_equal(model.fill(0), model.reconstruct(0))
    assert model.cells(0)["high"].is_null().all()
    assert not model.fill(1).any()


def test_large_data_is_estimated_in_bounded_blocks(monkeypatch):
    monkeypatch.setattr(estimates, "MOST_REGIONS", 5)
    monkeypatch.setattr(kriging, "MOST_DAYS", 50)
    monkeypatch.setattr(kriging, "MOST_SLOTS", 8)
    monkeypatch.setattr(spectrum, "_STRONG_LINES", 20)
    monkeypatch.setattr(estimates, "_TRIAL_CELLS", 1)
    monkeypatch.setattr(estimates, "_LEAST_REGIONS", 3)
    counts, means = draw(days=140)
    holed, lost = lose(counts, (8, 1, 140))
    assert error(table(fit(holed, [(0, 7), (7, 2)]))[0], means, lost) < 0.05


def test_a_skipped_hour_is_empty_and_a_repeated_one_double():
    times = pl.datetime_range(
        pl.datetime(2024, 3, 1),
        pl.datetime(2024, 11, 9, 23),
        "1h",
        time_zone="America/New_York",
        eager=True,
    )
    lines = pl.DataFrame(
        {"time": times, "count": np.random.default_rng(0).poisson(400, len(times))}
    )
    data = rnmf.Dataset.read(
        lines, time="time", value="count", slot="1h", timezone="America/New_York"
    )
    found = rnmf.fit(data, rank=1).expected([("02:00", "2024-03-10"), ("01:00", "2024-11-03")])
    assert found["expected"].to_list() == pytest.approx([0, 800], rel=0.05)


def test_kept_estimates_answer_without_the_work_and_follow_the_data(monkeypatch):
    holed, _ = lose(draw(regions=3, days=21)[0], (3, 12, 21))
    model = fit(holed)
    kept, frame = cells.estimate_cells(model), model.cells(level=0.8)
    doubled = model.with_data(2 * holed).cells(level=0.8)
    np.testing.assert_allclose(doubled["expected"], 2 * frame["expected"], 1e-4)
    monkeypatch.delattr(cells, "estimate_gaps")
    assert_frame_equal(replace(model, estimates=kept).cells(level=0.8), frame)


def test_filling_first_changes_no_answer():
    holed, _ = lose(draw(regions=3, days=21)[0], (3, 12, 21))
    model, frame = fit(holed), fit(holed).cells()
    assert_frame_equal(model.cells(gaps_only=True), frame.filter(pl.col("observed").is_null()))
    assert_frame_equal(model.cells(), frame)


def test_counts_have_whole_bounds_and_measurements_do_not():
    counts, means = draw(regions=3, days=21, size=200)
    for values, whole in ((counts, True), (counts + means % 1, False)):
        high = table(fit(lose(values, values.shape)[0]))[2]
        assert np.allclose(high, high.round(), 0, 1e-6) == whole


def test_data_with_no_calendar_keeps_the_product_of_the_factors():
    holed, lost = lose(draw(regions=2)[0], (2, 12, 70))
    model = rnmf.fit(holed, rank=2)
    assert np.array_equal(model.fill(1)[lost[1]], model.reconstruct(1)[lost[1]])
    assert model.cells()["low"].is_null().all()


def test_what_cannot_be_estimated_says_why(tmp_path):
    model = fit(draw(days=21)[0])
    model.cells()
    model.save(tmp_path / "model.rnmf")
    causes = {
        "with_data": rnmf.Model.load(tmp_path / "model.rnmf"),
        "too little history": fit(draw(days=2)[0]),
        "consecutive": fit(draw(days=12)[0], step=30),
    }
    for cause, lacking in causes.items():
        with pytest.warns(UserWarning, match=cause):
            frame = lacking.cells(0)
        assert np.array_equal(frame["expected"], lacking.reconstruct(0).ravel())
        assert frame["high"].is_null().all()


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", float("nan")])
def test_a_level_must_be_a_share(level):
    with pytest.raises(rnmf.InputError, match="between 0 and 1"):
        fit(draw(regions=1, days=7)[0]).cells(level=level)
