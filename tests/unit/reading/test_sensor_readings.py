"""Partly measured slots, faults of a sensor, status columns and cumulative meters."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from rnmf import Dataset

MONDAY = datetime(2024, 3, 4)
LONG = {"region": "sensor", "time": "at", "value": "n", "slot": "1h"}
WIDE = {"layout": "wide", "time": "at", "slot": "1h"}


def stamps(count, minutes=60):
    return [MONDAY + timedelta(minutes=minutes * at) for at in range(count)]


def quarters(days=1):
    return pl.DataFrame({"sensor": ["A", "B"]}).join(
        pl.DataFrame({"at": stamps(96 * days, 15), "n": 10}), how="cross"
    )


def during(sensor, hour, after=0):
    at = pl.col("at")
    begins = MONDAY + timedelta(hours=hour, minutes=after)
    return (pl.col("sensor") == sensor) & (at >= begins) & (at < MONDAY + timedelta(hours=hour + 1))


def blanked(frame, where):
    return frame.with_columns(n=pl.when(~where).then("n"))


def outcome(dataset):
    return dataset.total, dataset.missing_cells


def warnings(dataset):
    return " ".join(dataset.report["warnings"])


LOST = during("A", 8, 15)


@pytest.mark.parametrize(
    ("frame", "fields", "expected"),
    [
        (blanked(quarters(), LOST), {}, (1880, 1)),
        (blanked(quarters(), LOST), {"absent": "zero"}, (1880, 1)),
        (blanked(quarters(), LOST), {"partial": "scale"}, (1920, 0)),
        (blanked(quarters(), LOST), {"partial": "keep"}, (1890, 0)),
        (blanked(quarters(), LOST), {"slot": "1d"}, (960, 1)),
        (quarters().filter(~LOST), {}, (1880, 1)),
        (quarters().filter(~LOST), {"absent": "missing"}, (1880, 1)),
        (quarters().filter(~LOST), {"absent": "zero"}, (1890, 0)),
    ],
)
def test_a_partly_measured_slot_is_missing(frame, fields, expected):
    dataset = Dataset.read(frame, **LONG | fields)
    assert outcome(dataset) == expected
    assert ("partly measured" in warnings(dataset)) == (expected[0] != 1890)


def test_a_wide_table_has_partly_measured_slots_too():
    wide = blanked(quarters(), LOST).pivot("sensor", index="at")
    assert outcome(Dataset.read(wide, **WIDE)) == (1880, 1)


def test_a_slot_that_lacks_a_lane_is_missing(refusal):
    hours = quarters().filter(pl.col("at").dt.minute() == 0)
    lanes = hours.join(pl.DataFrame({"lane": [1, 2, 3]}), how="cross")
    lost = during("A", 8) & (pl.col("lane") > 1)
    assert outcome(Dataset.read(blanked(lanes, lost), **LONG)) == (1410, 1)
    assert outcome(Dataset.read(lanes.filter(~lost), absent="missing", **LONG)) == (1410, 1)
    # These lines may as well be products, of which two did not sell.
    refusal("absent", Dataset.read, lanes.filter(~lost), **LONG)
    never_built = blanked(lanes, pl.col("lane") == 3)
    assert outcome(Dataset.read(never_built, **LONG)) == (960, 0)


@pytest.mark.parametrize("rate", [0.5, 2, 30])
def test_events_with_a_value_are_never_partly_measured(rate):
    random = np.random.default_rng(0)
    count = int(rate * 24 * 14 * 3)
    minutes = random.integers(0, 14 * 96, count) * 15
    frame = pl.DataFrame({"sensor": random.integers(0, 3, count), "at": minutes, "n": 2})
    frame = frame.with_columns(at=MONDAY + pl.duration(minutes="at"))
    dataset = Dataset.read(blanked(frame, pl.int_range(count) % 20 == 0), absent="missing", **LONG)
    assert dataset.total == 2 * (count - len(range(0, count, 20)))


def test_a_change_from_hours_to_quarters_loses_nothing():
    first_day = pl.col("at") < MONDAY + timedelta(days=1)
    frame = quarters(3).filter(~first_day | (pl.col("at").dt.minute() == 0))
    frame = frame.with_columns(n=pl.when(first_day).then(40).otherwise(10))
    assert outcome(Dataset.read(frame, **LONG)) == (3 * 1920, 0)


def test_a_day_of_23_hours_is_whole():
    frame = quarters(8).filter(~(during("A", 146) | during("B", 146)))
    dataset = Dataset.read(frame, timezone="America/New_York", **LONG | {"slot": "1d"})
    assert outcome(dataset) == (8 * 1920 - 80, 0)


def test_a_slot_that_is_split_between_uploads_becomes_whole():
    early = pl.col("at") < MONDAY + timedelta(hours=8, minutes=30)
    first, second = quarters().filter(early), quarters().filter(~early)
    fields = LONG | {"absent": "missing"}
    assert outcome(Dataset.read([first, second], overlap="add", **fields)) == (1920, 0)
    stored = Dataset.read(first, **fields)
    assert (stored.total, stored.calendar["until"]) == (640, ["07:00", "2024-03-04"])
    assert outcome(Dataset.read(second, extend=stored)) == (1840, 2)
    for _, upload in second.group_by("at", maintain_order=True):
        stored = Dataset.read(upload, extend=stored, overlap="add")
        if upload["at"][0].minute == 45 and upload["at"][0].hour == 9:
            break
    assert stored.total == 800


@pytest.mark.parametrize(
    "fields", [{}, {"missing_if": "status != ok"}, {"filter": "status in ok", "absent": "missing"}]
)
def test_readings_that_a_status_calls_bad_are_missing(fields):
    frame = quarters().with_columns(
        n=pl.when(LOST).then(999).otherwise("n"),
        status=pl.when(LOST).then(pl.lit("Fault")).otherwise(pl.lit("ok")),
    )
    assert outcome(Dataset.read(frame, **LONG | fields)) == (1880, 1)


def test_a_status_that_is_not_plain_is_pointed_out():
    frame = quarters().with_columns(quality=pl.when(LOST).then(3).otherwise(1))
    assert 'missing_if as "quality != 1"' in warnings(Dataset.read(frame, **LONG))
    assert outcome(Dataset.read(frame, missing_if="quality > 1", **LONG)) == (1880, 1)


def street(days=14, night=2):
    """Hours x three sensors."""
    day = np.where(np.arange(24) < 7, night, 60)
    return np.random.default_rng(1).poisson(np.tile(day, days)[:, None] * [1, 1.5, 2]).astype(float)


def read_street(counts, hours=slice(None), **fields):
    frame = pl.DataFrame({"at": stamps(len(counts)), **dict(zip("ABC", counts.T, strict=True))})
    return Dataset.read(frame[hours], **WIDE | fields)


def with_run(counts, hours, value, sensors=1):
    counts[hours, sensors] = value
    return counts


def test_a_dead_sensor_is_missing_and_recorded():
    counts = with_run(street(7, night=9), slice(48, 96), 0)
    dataset = read_street(counts)
    assert dataset.tallies.missing.tolist() == [0, 48, 0]
    first, last = ["00:00", "2024-03-06"], ["23:00", "2024-03-07"]
    assert dataset.about["faults"] == [
        {"region": "B", "kind": "dead", "value": 0, "first": first, "last": last, "slots": 48}
    ]
    assert "'B' reads 0 from 2024-03-06" in warnings(dataset)
    assert read_street(counts, faults="keep").missing_cells == 0


@pytest.mark.parametrize(("value", "hours"), [(2046, 12), (65535, 4), (83, 30)])
def test_a_stuck_sensor_is_missing(value, hours):
    dataset = read_street(with_run(street(), slice(58, 58 + hours), value))
    assert dataset.tallies.missing.tolist() == [0, hours, 0]
    assert f"'B' reads {value}" in warnings(dataset)


WEEKENDS = np.arange(14 * 24) // 24 % 7 >= 5


@pytest.mark.parametrize(
    ("counts", "fields"),
    [
        (with_run(street(), WEEKENDS, 0), {}),
        (with_run(street(7), WEEKENDS[:168], 0), {}),
        (with_run(street(), slice(48, 120), 0, slice(None)), {}),
        (with_run(street(), slice(48, 96), 0), {"events": "2024-03-06..2024-03-07 Works"}),
        (with_run(street() // 70, slice(48, 120), 0), {}),
        (np.minimum(street(), 70), {}),
        (with_run(street(), np.arange(14 * 24) % 24 < 7, 25), {}),
    ],
    ids=["weekends", "one weekend", "everywhere", "an event", "quiet", "a ceiling", "a timetable"],
)
def test_closures_and_other_true_runs_stay(counts, fields):
    dataset = read_street(counts, **fields)
    assert outcome(dataset) == (counts.sum(), 0)
    assert "faults" not in warnings(dataset)


def test_a_shop_that_may_have_closed_is_only_pointed_out():
    counts = with_run(street(night=0), slice(48, 96), 0)
    dataset = read_street(counts)
    assert (dataset.missing_cells, "may be faults" in warnings(dataset)) == (0, True)
    assert read_street(counts, faults="missing").missing_cells == 48 + 7


@pytest.mark.parametrize("absent", ["zero", "missing"])
def test_a_fault_grows_night_by_night_as_if_read_at_once(absent):
    counts = with_run(street(12, night=9), slice(8 * 24, 11 * 24 + 5), 0)
    dataset = read_street(counts, slice(8 * 24), absent=absent)
    for day in range(8, 12):
        dataset = read_street(counts, slice(day * 24, day * 24 + 24), extend=dataset)
    assert dataset.about["faults"] == read_street(counts).about["faults"]
    assert dataset.missing_cells == 77
    mended = read_street(street(12), slice(8 * 24, None), extend=dataset, overlap="replace")
    assert (mended.missing_cells, "faults" in mended.about) == (0, False)


ENTRIES = [10, 20, 60, 40, 50, 20] * 2
GATES = {"region": "gate", "time": "at", "value": "n", "slot": "4h"}


def meter(start=500_000, **labels):
    readings = start + np.cumsum([0, *ENTRIES])
    return pl.DataFrame({"gate": "G", **labels, "at": stamps(13, 240), "n": readings})


def test_cumulative_readings_are_refused_or_differenced(refusal):
    assert "cumulative" in refusal("cumulative", Dataset.read, meter(), absent="zero", **GATES)
    assert Dataset.read(meter(), cumulative=False, absent="zero", **GATES).total > 6e6
    dataset = Dataset.read(meter().reverse(), cumulative=True, **GATES)
    assert dataset.matrices[0].T.ravel().tolist() == ENTRIES


@pytest.mark.parametrize("slot", ["4h", "1d"])
def test_meters_go_on_from_one_file_to_the_next(slot):
    fields = GATES | {"cumulative": True, "slot": slot, "absent": "missing"}
    assert outcome(Dataset.read([meter()[:9], meter()[9:]], **fields)) == (400, 0)
    stored = Dataset.read(meter()[:9], **fields)
    assert outcome(Dataset.read(meter()[9:], extend=stored)) == (400, 0)


def test_a_reset_or_a_lost_reading_leaves_its_slots_missing():
    fields = GATES | {"cumulative": True}
    reset = meter().with_columns(n=pl.col("n") % 500_100)
    assert outcome(Dataset.read(reset, **fields)) == (360, 1)
    assert outcome(Dataset.read(meter().filter(pl.col("n") != 500_030), **fields)) == (320, 2)


def test_the_meters_of_one_region_are_differenced_apart(refusal):
    both = pl.concat([meter(unit="a"), meter(70, unit="b")])
    refusal("meter", Dataset.read, both, cumulative=True, **GATES)
    assert outcome(Dataset.read(both, cumulative=True, meter="unit", **GATES)) == (800, 0)
