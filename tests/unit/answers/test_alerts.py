import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rnmf
from rnmf import Dataset, InputError
from rnmf.answers.alerts import alert_frame, find_episodes
from rnmf.answers.documents import Alert
from tests.footfall import date_of, fitted, footfall, labelled, lines_of
from tests.models import shop

WHERE = ("region", "kind", "column", "first_slot", "last_column", "last_slot")
RECIPE = {"region": "gate", "time": "at", "value": "n", "slot": "1h", "absent": "zero"}
NEW = 84


def in_fitted_days(counts, step=1, **options):
    return fitted(counts, step).alerts(**options)


def in_new_days(counts, step=1, first=NEW, **options):
    new = labelled(counts[:, :, first:], first, step)
    return fitted(counts[:, :, :first], step).alerts(new, **options)


either_way = pytest.mark.parametrize("alerts", [in_fitted_days, in_new_days])


def episode(region, kind, day, first_hour, last_hour, last_day=None):
    ends = date_of(day), f"{first_hour:02}:00", date_of(last_day or day), f"{last_hour:02}:00"
    return region, kind, *ends


def fit_lines(counts, zeros=False, **fields):
    return rnmf.fit(
        Dataset.read(lines_of(counts, zeros=zeros), **RECIPE | fields), rank=1, max_iter=2
    )


@either_way
def test_each_incident_is_told_with_its_hours_and_the_raw_counts(alerts):
    plain = footfall()
    counts = plain.copy()
    counts[1, 11:14, 90] *= 3
    counts[2, 13:18, 95] //= 3
    counts[3, 15:, 100] = counts[3, :11, 101] = 0
    told = alerts(counts)
    worst = told.head(3).sort("region")

    assert worst[WHERE].rows() == [
        episode("1", "surge", 90, 11, 13),
        episode("2", "dip", 95, 13, 17),
        episode("3", "dead", 100, 15, 10, last_day=101),
    ]
    assert worst["observed"].to_list() == [
        counts[1, 11:14, 90].sum(),
        counts[2, 13:18, 95].sum(),
        0,
    ]
    lost = (plain - counts)[3].sum()
    usual = [plain[1, 11:14, 90].sum(), plain[2, 13:18, 95].sum(), lost]
    assert worst["expected"].to_list() == pytest.approx(usual, rel=0.2)
    assert told["score"].is_sorted(descending=True)
    assert told.columns == list(Alert.model_fields)


@either_way
def test_a_lull_with_no_sharp_edge_is_told_with_its_hours(alerts):
    counts, hours = footfall(), np.arange(24)
    counts[2, :, 92] = np.round(counts[2, :, 92] * (1 - 0.7 * np.exp(-((hours - 14) ** 2) / 12)))
    worst = alerts(counts).row(0, named=True)
    assert (worst["region"], worst["kind"], worst["column"]) == ("2", "dip", date_of(92))
    assert "09:00" <= worst["first_slot"] <= "13:00"
    assert "15:00" <= worst["last_slot"] <= "19:00"


@either_way
def test_a_change_that_goes_on_for_days_is_one_episode(alerts):
    counts = footfall()
    counts[2, :, 92:95] *= 2
    (told,) = alerts(counts).filter(pl.col("score") > 5.5).to_dicts()
    assert [told[name] for name in WHERE[:3]] == ["2", "surge", date_of(92)]
    assert told["last_column"] == date_of(94)


@either_way
@pytest.mark.parametrize(("factor", "kind"), [(0, "dead"), (0.4, "dip"), (2, "surge")])
def test_what_all_regions_share_is_told_once(alerts, factor, kind):
    counts = footfall()
    counts[:, :, 100] = np.round(counts[:, :, 100] * factor)
    told = alerts(counts).filter((pl.col("score") > 5.5) | (pl.col("column") == date_of(100)))
    assert told["region", "name", "kind", "column"].rows() == [
        (None, "All regions", kind, date_of(100))
    ]


@either_way
@pytest.mark.parametrize(("where", "region"), [(3, "3"), (slice(None), None)])
def test_a_lasting_shift_is_told_once_with_its_date(alerts, where, region):
    counts = footfall(days=140)
    counts[where, :, 95:] //= 2
    told = alerts(counts)
    (shift,) = told.filter(kind="shift").to_dicts()
    assert (shift["region"], shift["column"]) == (region, date_of(95))
    assert shift["observed"] == counts[where, :, 95:109].sum()
    assert shift["observed"] / shift["expected"] == pytest.approx(0.5, abs=0.05)
    assert told.filter(pl.col("column") > date_of(100))["score"].max() < 5.5


def test_a_fortnight_off_and_a_steady_trend_are_no_shifts():
    counts = np.round(footfall(days=182) * np.exp(np.arange(182) / 250))
    counts[3, :, 90:105] //= 2
    assert "shift" not in in_fitted_days(counts)["kind"]


def test_new_days_are_judged_from_the_past_alone():
    counts = footfall(days=126) * 0.37
    counts[1, 11:14, 90] *= 3
    counts[:, :, 105:] *= np.random.default_rng(0).uniform(0, 5, (8, 24, 21))
    at_the_time = in_new_days(counts[:, :, :101], rate=0.1)
    afterwards = in_new_days(counts, rate=0.1).filter(pl.col("column") <= date_of(100))
    assert len(at_the_time) > 5
    assert_frame_equal(at_the_time, afterwards, rel_tol=1e-3)


def test_only_the_days_and_regions_given_are_judged():
    counts = footfall()
    counts[1, 16:19, 70] *= 3
    counts[2, 11:14, [70, 80]] *= 3
    day = labelled(counts[:, :, 70:71], 70)
    one = Dataset.of({"2": day.matrices[2]}, rows=day.rows, columns=day.columns[0])
    assert fitted(counts).alerts(one)[WHERE].rows() == [episode("2", "surge", 70, 11, 13)]


@either_way
@pytest.mark.parametrize(
    "shape", [{"regions": 40}, {"regions": 40, "size": 0.5}, {"regions": 60, "slots": 1}]
)
def test_ordinary_region_days_raise_alerts_at_about_the_rate(alerts, shape):
    counts = footfall(days=140, **shape)
    days = 140 if alerts is in_fitted_days else 140 - NEW
    for rate in (0.01, 0.05):
        told = alerts(counts, rate=rate).drop_nulls("region")
        assert rate / 2 < len(told) / len(counts) / days < 2 * rate


def test_a_spell_of_incidents_does_not_hide_itself():
    counts, days = footfall(), np.arange(30, 110, 3)
    counts[days % 8, 11:15, days] *= 3
    told = in_fitted_days(counts).filter(kind="surge")["region", "column"].rows()
    assert {(str(day % 8), date_of(day)) for day in days} <= set(told)


@either_way
@pytest.mark.parametrize("regions", [1, 2, 3])
def test_with_few_regions_the_right_one_is_blamed(alerts, regions):
    counts = footfall(regions)
    counts[0, 12:16, 100] *= 3
    told = alerts(counts).filter(pl.col("score") > 5.5)
    assert told[WHERE].rows() == [episode("0", "surge", 100, 12, 15)]


@either_way
def test_late_sensors_gaps_and_regular_closures_raise_nothing(alerts):
    counts = footfall()
    counts[0, :, :90], counts[1, :, :95], counts[2, :, 6::7], counts[:, :5] = np.nan, 0, 0, 0
    counts[3, :, 40:100] = counts[:, :, 92] = counts[4, 8:15, 97] = np.nan
    assert alerts(counts, rate=0.1)["score"].max() < 5.5


@either_way
def test_an_absurd_reading_has_no_echo_in_the_weeks_around(alerts):
    counts = footfall()
    counts[2, 10, 90] = 999_999
    told = alerts(counts).filter(pl.col("score") > 5.5)
    assert told[WHERE].rows() == [episode("2", "surge", 90, 10, 10)]


@either_way
@pytest.mark.parametrize("step", [1, 7])
def test_daily_and_weekly_totals(alerts, step):
    counts = footfall(slots=1, size=2000, weekend=0.6 if step == 1 else 1)
    counts[2, :, 100] *= 1.6
    counts[5, :, 90:] *= 0.5
    told = alerts(np.round(counts), step).head(3)["region", "kind", "column"].rows()
    assert {("2", "surge", date_of(100 * step)), ("5", "shift", date_of(90 * step))} <= set(told)


@either_way
def test_a_burst_stands_out_of_sparse_and_finely_slotted_counts(alerts):
    counts = footfall(slots=144, size=0.05)
    counts[2, 72:84, 100] += 2
    assert alerts(counts)[WHERE].row(0) == (*episode("2", "surge", 100, 12, 13)[:5], "13:50")


@pytest.mark.parametrize("unit", [1e-9, 0.25, 1e12])
def test_the_unit_changes_only_the_amounts(unit):
    counts = footfall(3)
    scaled = in_fitted_days(counts * unit, rate=0.05)
    scaled = scaled.with_columns(pl.col("observed", "expected") / unit)
    assert_frame_equal(scaled, in_fitted_days(counts, rate=0.05), rel_tol=1e-3)


def test_steady_values_raise_nothing_until_they_change():
    counts = np.full((3, 24, 60), 7.5)
    quiet = in_fitted_days(counts)
    counts[1, 5:9, 50] = 6
    told = in_fitted_days(counts)
    assert (len(quiet), quiet.schema) == (0, told.schema)
    assert told[WHERE].rows() == [episode("1", "dip", 50, 5, 8)]


def test_a_day_long_after_the_last_is_held_against_the_last_weeks():
    counts = footfall(3)
    counts[1, 11:14, 84] *= 3
    told = fitted(counts[:, :, :84]).alerts(labelled(counts[:, :, 84:85], 7 * 200))
    assert told[WHERE].rows() == [episode("1", "surge", 7 * 200, 11, 13)]


def test_a_gate_with_no_line_is_dead_and_hours_to_come_are_not():
    counts = footfall(4, days=50)
    counts[2, :, 49] = counts[:, 16:, 49] = 0
    model = fit_lines(counts[:, :, :49], holidays="US")
    (told,) = model.alerts(lines_of(counts[:, :, 49:], 49)).filter(pl.col("score") > 5.5).to_dicts()
    assert tuple(told[name] for name in WHERE) == episode("2", "dead", 49, 0, 15)
    assert told["event"] == "Washington's Birthday"


@pytest.mark.parametrize("value", [0, 9999])
def test_a_run_that_reading_marks_as_missing_is_still_told(value):
    counts = footfall(4, days=70)
    counts[1, :, 40:46] = value
    model = fit_lines(counts, zeros=True)
    assert model.data.missing_cells == 6 * 24
    (told,) = model.alerts().filter(kind="dead").to_dicts()
    assert tuple(told[name] for name in WHERE) == episode("1", "dead", 40, 0, 23, last_day=45)
    assert told["observed"] == value * 6 * 24
    assert told["expected"] == pytest.approx(counts[1, :, 33:39].sum(), rel=0.1)


def test_clock_changes_raise_nothing_in_a_known_time_zone():
    counts = footfall(4, days=310, size=400)
    counts[:, 2, 69], counts[:, 1, 307] = 0, 2 * counts[:, 1, 307]
    changes = pl.col("column").is_in([date_of(69), date_of(307)]) & pl.col("region").is_null()
    assert (
        fit_lines(counts).alerts().filter(changes)["event"].to_list()
        == ["possible clock change"] * 2
    )
    assert fit_lines(counts, timezone="America/New_York").alerts().filter(changes).is_empty()


def test_weeks_as_columns_give_the_same_episodes_by_their_own_labels():
    counts = footfall(3, days=56)
    counts[1, 11:14, 45] *= 3
    told = fit_lines(counts, period="week").alerts()[WHERE].row(0)
    assert told == ("1", "surge", date_of(42), "Thu 11:00", date_of(42), "Thu 13:00")


def test_stored_episodes_answer_at_any_rate_without_the_data():
    model, file = fitted(footfall(3)), io.BytesIO()
    np.savez(file, allow_pickle=False, **find_episodes(model))
    file.seek(0)
    stored, bare = dict(np.load(file)), replace(model, data=None)
    for rate in (0.01, 0.1):
        assert_frame_equal(alert_frame(bare, stored, rate), model.alerts(rate=rate))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: shop().alerts(), "needs a calendar"),
        (lambda: replace(fitted(footfall(2)), data=None).alerts(), "with_data"),
        (lambda: in_fitted_days(footfall(days=13)), "need 14 days of data, and there are 13"),
        (lambda: in_new_days(footfall(days=12), first=10), "14 days of data before a new one"),
        (lambda: in_fitted_days(footfall(slots=1, days=5), 7), "need 8 weeks"),
        (lambda: fitted(footfall(2)).alerts(footfall(2, days=1)), "dates of the new days"),
        (lambda: fitted(footfall(2)).alerts(slot="1h"), "with raw lines only"),
        *(
            (lambda rate=rate: in_fitted_days(footfall(2), rate=rate), "between 0 and 1")
            for rate in (0, 1, 5, np.nan, "0.01")
        ),
    ],
)
def test_what_cannot_be_judged_says_why(ask, message):
    with pytest.raises(InputError, match=message):
        ask()


def test_new_days_that_come_too_early_to_be_judged_are_not_passed_off_as_calm():
    counts = footfall(days=21)
    counts[3, 10:16, 10] = counts[4, 10:16, 18] = 0
    with pytest.warns(UserWarning, match="need 14 days .* the first 6 went unjudged"):
        found = in_new_days(counts, first=8)
    assert found.filter(kind="dead")["column"].to_list() == [date_of(18)]


def test_one_outage_in_a_short_record_does_not_hide_the_next():
    counts = footfall(regions=1, days=63)
    counts[0, 8:, 50] = counts[0, :18, 51] = counts[0, 12:16, 60] = 0
    assert date_of(60) in in_new_days(counts, first=56).filter(kind="dead")["column"]
