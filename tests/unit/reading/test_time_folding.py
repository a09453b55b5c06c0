from datetime import datetime, timedelta

import polars as pl
import pytest

from rnmf import Dataset

NEW_YORK = "America/New_York"


def hourly(first, hours, zone=None):
    stamps = pl.Series([datetime.fromisoformat(first) + timedelta(hours=n) for n in range(hours)])
    return pl.DataFrame({"at": stamps.dt.replace_time_zone(zone)})


def test_weeks_start_on_monday_and_days_outside_the_data_are_missing(read, cells):
    dataset = read("at / 2024-01-03 / 2024-01-13", time="at", slot="1d", period="week")
    assert cells(dataset) == {
        ("Mon", "2024-01-01"): None,
        ("Tue", "2024-01-01"): None,
        ("Wed", "2024-01-01"): 1,
        ("Sat", "2024-01-08"): 1,
        ("Sun", "2024-01-08"): None,
    }


def test_years_line_up_by_date_across_a_leap_day(cells):
    frame = hourly("2023-01-01", 24 * 731)
    found = cells(Dataset.read(frame, time="at", slot="1d", period="year"))
    assert found.pop(("02-29", "2023-01-01")) is None
    assert len(found) == 731
    assert set(found.values()) == {24}


def test_the_skipped_hour_is_missing_and_no_trip_is_lost(cells):
    dataset = Dataset.read(
        hourly("2024-03-10 05:00", 23, "UTC"), time="at", slot="1h", timezone=NEW_YORK
    )
    assert (dataset.total, dataset.missing_cells) == (23, 1)
    assert cells(dataset)["02:00", "2024-03-10"] is None


def test_the_doubled_hour_holds_both_hours_and_is_flagged(cells):
    dataset = Dataset.read(
        hourly("2024-11-03 04:00", 25, "UTC"), time="at", slot="1h", timezone=NEW_YORK
    )
    assert (dataset.total, cells(dataset)["01:00", "2024-11-03"]) == (25, 2)
    assert dataset.about["calendar"]["doubled"] == [["01:00", "2024-11-03"]]


def test_a_naive_stamp_in_the_skipped_hour_moves_on(read, cells):
    dataset = read("at / 2024-03-10 02:30", time="at", slot="1h", timezone=NEW_YORK)
    assert cells(dataset) == {("02:00", "2024-03-10"): None, ("03:00", "2024-03-10"): 1}


def test_totals_need_no_line_for_the_skipped_hour():
    frame = hourly("2024-03-10 05:00", 23, "UTC").with_columns(n=2)
    assert Dataset.read(frame, time="at", value="n", slot="1h", timezone=NEW_YORK).total == 46


def test_aware_and_naive_stamps_may_be_mixed(read, cells):
    text = "at / 2024-07-01T03:00:00Z / 2024-06-30 23:00 / 2024-07-01T05:00+02:00"
    assert cells(read(text, time="at", slot="1h", timezone=NEW_YORK)) == {
        ("23:00", "2024-06-30"): 3
    }


@pytest.mark.parametrize("hours", [("1", "24"), ("01:00", "24:00"), ("100", "2400")])
def test_stamps_that_end_an_interval(hours, read, cells, refusal):
    text = "day,hour / " + " / ".join(f"2024-01-01,{hour}" for hour in hours)
    fields = {"time": ["day", "hour"], "slot": "1h"}
    refusal("stamps", read, text, **fields)
    expected = {("00:00", "2024-01-01"): 1, ("23:00", "2024-01-01"): 1}
    assert cells(read(text, stamps="end", **fields)) == expected


def test_an_hour_with_a_fraction_is_not_guessed_at(read, cells, refusal):
    text, fields = "day,hour / 2024-01-01,7.50", {"time": ["day", "hour"], "slot": "10min"}
    refusal("time_format", read, text, **fields)
    assert cells(read(text, time_format="%F %H.%M", **fields)) == {("07:50", "2024-01-01"): 1}


def test_a_time_in_four_columns(read, cells):
    dataset = read("y,m,d,h / 2024,3,4,7", time=["y", "m", "d", "h"], slot="1h")
    assert cells(dataset) == {("07:00", "2024-03-04"): 1}


def test_numbered_slots(read, cells, refusal):
    fields = {"time": "day", "slot_number": "n", "slot": "30min"}
    assert cells(read("day,n / 2024-01-01,48", **fields)) == {("23:30", "2024-01-01"): 1}
    assert cells(read("day,n / 2024-01-01,0", **fields)) == {("00:00", "2024-01-01"): 1}
    refusal("first_slot", read, "day,n / 2024-01-01,5", **fields)
    refusal("slot_number", read, "day,n / 2024-01-01,49", **fields)
    long_day = read("day,n / 2024-10-27,50", timezone="Europe/London", **fields)
    assert cells(long_day) == {("23:30", "2024-10-27"): 1}


def test_a_day_may_start_in_the_morning(read, cells):
    text = "day,hour / 2024-01-02,6:00-6:59 / 2024-01-02,7:00-7:59 / 2024-01-02,1:00-1:59"
    fields = {"time": ["day", "hour"], "slot": "1h", "day_start": "06:00"}
    dataset = read(text, **fields)
    assert dataset.rows[0] == "06:00"
    assert cells(dataset)["01:00", "2024-01-01"] == 1
    assert cells(read(text, service_dates=True, **fields))["01:00", "2024-01-02"] == 1


def test_one_stray_date_is_named_and_adds_no_empty_days():
    frame = pl.concat([hourly("2023-01-01", 24 * 31), hourly("2009-01-01", 1)])
    dataset = Dataset.read(frame, time="at", slot="1h")
    (entry,) = dataset.report["left_out"]
    assert (dataset.shape["columns"], entry["lines"]) == (31, 1)
    assert "line 745, at: '2009-01-01" in entry["examples"][0]


def test_too_many_strays_to_drop_are_settled_by_a_range(read, refusal):
    text, fields = "at / 2023-01-01 / 2023-01-02 / 2009-01-01", {"time": "at", "slot": "1h"}
    assert "line 4" in refusal("start", read, text, **fields)
    dataset = read(text, start="2023-01-01", end="2023-01-31", **fields)
    assert (dataset.shape["columns"], dataset.report["lines_left_out"]) == (31, 1)


def test_totals_with_absent_cells_must_say_what_they_mean(read, refusal):
    text, fields = "at,n / 2024-01-01,3 / 2024-01-03,4", {"time": "at", "value": "n", "slot": "1d"}
    assert "1 of 3 cells" in refusal("absent", read, text, **fields)
    assert read(text, absent="missing", **fields).missing_cells == 1
    zeros = read(text, absent="zero", **fields)
    assert zeros.missing_cells == 0
    assert "empty in every region: '2024-01-02'" in zeros.report["warnings"][0]


def test_a_slot_finer_than_the_stamps_is_pointed_out():
    dataset = Dataset.read(hourly("2024-01-01", 240), time="at", slot="10min")
    assert "one slot in 6" in dataset.report["warnings"][0]


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("slot", {"time": "at"}),
        ("slot", {"time": "at", "slot": "7min"}),
        ("timezone", {"time": "at", "slot": "1h", "timezone": "Mars/Olympus"}),
        ("include", {"time": "at", "slot": "1h", "include": "a"}),
        ("aggregate", {"time": "at", "slot": "1h", "aggregate": "mean"}),
        ("period", {"row": "at", "column": "at", "period": "week"}),
        ("row_rollup", {"row": "at", "column": "at", "row_rollup": "x"}),
        ("time", {"time": "", "slot": "1h"}),
        ("end", {"time": "at", "slot": "1h", "start": "2024-02-01", "end": "2024-01-01"}),
        ("colour", {"colour": "red"}),
    ],
)
def test_a_field_that_cannot_work_is_refused(field, fields, read, refusal):
    refusal(field, read, "at / 2024-01-01", **fields)


@pytest.mark.parametrize(
    "line", ["01/13/2024 12:00:00 AM,7", "2024-01-13T00:00:00.000Z,7", "20240113,73015"]
)
def test_a_date_and_an_hour_as_databases_export_them(line, read, cells):
    dataset = read(f"day,hour / {line}", time=["day", "hour"], slot="1h")
    assert cells(dataset) == {("07:00", "2024-01-13"): 1}


@pytest.mark.parametrize("stamp", ["9999-12-31", "0001-01-01", "NaT"])
def test_a_placeholder_is_no_time_and_is_pointed_out(stamp, read):
    dataset = read(f"at / 2024-01-01 / {stamp}", time="at", slot="1d")
    assert dataset.report["warnings"] == ["1 of 2 lines were left out for having no time."]


@pytest.mark.parametrize("stamp", ["1710343800", "45364.6458333333", "3/13/2024 3:30 PM"])
def test_markers_and_blanks_may_stand_among_stamps(stamp, read, cells):
    dataset = read(f"at,x / ?,1 / ,1 / {stamp},1", time="at", slot="30min", missing_values="?")
    assert (cells(dataset), dataset.report["lines_left_out"]) == ({("15:30", "2024-03-13"): 1}, 2)


@pytest.mark.parametrize(("kind", "largest"), [(pl.Datetime, 2**63 - 1), (pl.Date, 2**31 - 1)])
def test_an_infinite_stamp_is_no_time(kind, largest):
    frame = pl.DataFrame({"at": pl.Series([0, largest]).cast(kind), "z": "a"})
    assert Dataset.read(frame, region="z", time="at", slot="1d").report["lines_left_out"] == 1
