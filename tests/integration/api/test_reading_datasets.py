"""Tables that are easily misread give the right values, through the library and over HTTP alike."""

import io
import uuid
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
import xlwt
from pyarrow import parquet

import rnmf
from tests.integration.api.files import table, text, zipped

S = {"region": "sensor", "time": "time", "value": "count", "slot": "1h"}
Z = {"region": "zone", "time": "time", "slot": "1h"}
W = {"layout": "wide", "time": "time", "slot": "1h"}
TRIPS = Z | {"value": "trips", "absent": "zero"}
ACROSS = {"layout": "wide", "region": "site", "time": "date", "slot": "1h"}
MONDAY = datetime(2024, 3, 4)
STAMPS = [datetime(2024, 3, 4, 13), datetime(2024, 3, 5, 13), datetime(2024, 3, 4, 14)]
SHEET = [("zone", "time", "trips"), ("A", 45355.5, 3), ("A", 45356.5, 5), ("B", 45355.5, 4)]


def hour(at):
    return MONDAY + timedelta(hours=at)


def quarters(lost, status=""):
    """Each reading is 10. `lost` gives the end of three of A's lines at 08:00, or None."""
    lines = [
        (sensor, hour(at / 4), lost if sensor == "A" and 32 < at < 36 else f"10{status}")
        for sensor in "AB"
        for at in range(96)
    ]
    header = "sensor,time,count" + ",status" * bool(status)
    return table(header, [line for line in lines if line[2] is not None])


def lanes():
    lines = [
        (sensor, lane, hour(at), "" if (sensor, at) == ("A", 8) and lane else 10)
        for sensor in "AB"
        for at in range(24)
        for lane in range(3)
    ]
    return table("sensor,lane,time,count", lines)


def meters():
    readings = np.cumsum([0, *[10, 20, 60, 40, 50, 20] * 2])
    lines = [(g, hour(4 * at), g * (10**5 + n)) for g in (1, 2) for at, n in enumerate(readings)]
    return table("sensor,time,count", lines)


def week(sensor, hours, reading):
    """Give three sensors' week with a run of one reading, and the total of all the rest."""
    rate = 5 + 90 * np.sin(np.pi * np.arange(168) / 24) ** 2
    counts = np.random.default_rng(0).poisson(rate[:, None], (168, 3))
    total = counts.sum() - counts[hours, sensor].sum()
    counts[hours, sensor] = reading
    return table("time,A,B,C", [(hour(at), *row) for at, row in enumerate(counts)]), total


def as_parquet(spark=False, int96=False, **columns):
    data, file = pa.table(columns), io.BytesIO()
    with parquet.ParquetWriter(
        file, data.schema, use_deprecated_int96_timestamps=int96, store_schema=not int96
    ) as writer:
        writer.write_table(data)
        writer.add_key_value_metadata({"org.apache.spark.version": "3.5.0"}) if spark else None
    return file.getvalue()


def workbook_of_1904():
    with xlsxwriter.Workbook(file := io.BytesIO(), {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        for at, (zone, day, trips) in enumerate(SHEET):
            sheet.write_row(at, 0, [zone, day - 1462 if at else day, trips])
    return file.getvalue()


def old_workbook():
    sheet = (book := xlwt.Workbook()).add_sheet("trips")
    for at, row in enumerate(SHEET):
        for column, cell in enumerate(row):
            sheet.write(at, column, cell)
    book.save(file := io.BytesIO())
    return file.getvalue()


def across(headers):
    days = [(site, f"2024-03-{day}") for site in (101, 102) for day in (13, 14)]
    counts = range(1, len(headers) + 1)
    return table(",".join(["site", "date", *headers]), [(*day, *counts) for day in days])


def case(files, fields, shape, total, missing=0, cell=None, says=""):
    return files if isinstance(files, list) else [files], fields, shape, total, missing, cell, says


DEAD, ALIVE = week(1, slice(48, 96), 0)
STUCK, UNSTUCK = week(0, slice(58, 70), 2046)
PARTIAL = {"shape": (2, 24, 1), "total": 1880, "missing": 1, "says": "partly measured"}
INDIA = [one.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=5.5))) for one in STAMPS]
OFFSETS = as_parquet(zone=list("AAB"), time=STAMPS, loaded=INDIA)
PERIODS = pd.DataFrame(
    {"zone": list("AAB"), "time": pd.DatetimeIndex(STAMPS).to_period("D"), "trips": [3, 5, 4]}
)
MEMBERS = [uuid.UUID(letter * 32) for letter in "aab"]
TUESDAY_NOON = ("A", "12:00", "2024-03-05", 5)
LISTS = text('b,items / 1,"tea,milk" / 2,"milk,jam,tea" / 3,"jam,tea"')
DATASETS = {
    "blank quarters": case(quarters(""), S, **PARTIAL),
    "absent quarters": case(quarters(None), S | {"absent": "missing"}, **PARTIAL),
    "quarters of nothing": case(quarters(None), S | {"absent": "zero"}, (2, 24, 1), 1890),
    "filtered quarters": case(
        quarters("10,fault", ",ok"), S | {"filter": "status in ok", "absent": "missing"}, **PARTIAL
    ),
    "marked quarters": case(quarters("10,fault", ",ok"), S, **PARTIAL),
    "blank lanes": case(lanes(), S, (2, 24, 1), 1410, 1),
    "tracts": case(
        table("zone,time", [(zone, MONDAY) for zone in ("4120.10", "4120.10", 4120.1, 4120.01)]),
        Z,
        (2, 24, 1),
        4,
        cell=("4120.10", "00:00", "2024-03-04", 3),
    ),
    "meters": case(
        meters(),
        S | {"slot": "4h", "cumulative": True},
        (2, 6, 2),
        1200,
        cell=("2", "08:00", "2024-03-05", 120),
    ),
    "no member": case(
        text("m,p / m1,tea / m2,jam / NA,tea / null,jam / ,tea"),
        {"row": "m", "column": "p"},
        (1, 2, 2),
        2,
        says="3 of 5 lines",
    ),
    "daily total": case(
        table("zone,time,trips", [(z, MONDAY, n) for z, n in [("A", 9), ("B", 7), ("Total", 21)]]),
        TRIPS | {"slot": "1d"},
        (2, 1, 1),
        16,
    ),
    "total first": case(
        text("store,tea,jam / Total,9,12 / s1,1,2 / s2,3,4 / s3,5,6"),
        {"layout": "wide", "row": "store"},
        (1, 3, 2),
        21,
    ),
    "spark": case(
        as_parquet(spark=True, int96=True, zone=list("AAB"), time=STAMPS),
        Z | {"timezone": "America/New_York"},
        (2, 24, 2),
        3,
        cell=("B", "09:00", "2024-03-04", 1),
    ),
    "placeholder": case(
        as_parquet(int96=True, zone=list("AABB"), time=[*STAMPS, datetime(9999, 12, 31)]),
        Z,
        (2, 24, 2),
        3,
        says="having no time",
    ),
    "1904": case(workbook_of_1904(), TRIPS, (2, 24, 2), 12, cell=TUESDAY_NOON),
    "xls": case(old_workbook(), TRIPS, (2, 24, 2), 12, cell=TUESDAY_NOON),
    "zip": case(zipped({"a.csv": table("zone,time,trips", SHEET[1:])}), TRIPS, (2, 24, 2), 12),
    "dead": case(DEAD, W, (3, 24, 7), ALIVE, 48, says="'B' reads 0 from 2024-03-06 00:00"),
    "stuck": case(STUCK, W, (3, 24, 7), UNSTUCK, 12, says="'A' reads 2046"),
    "periods": case(
        PERIODS.to_parquet(),
        TRIPS | {"slot": "1d"},
        (2, 1, 2),
        12,
        cell=("A", "00:00", "2024-03-05", 5),
    ),
    "unused offset": case(OFFSETS, Z, (2, 24, 2), 3),
    "offset": case(
        OFFSETS,
        Z | {"time": "loaded", "timezone": "Asia/Kolkata"},
        (2, 24, 2),
        3,
        cell=("B", "19:00", "2024-03-04", 1),
    ),
    "uuids": case(
        as_parquet(m=pa.array([one.bytes for one in MEMBERS], pa.uuid()), p=list("xxy")),
        {"row": "m", "column": "p"},
        (1, 2, 2),
        3,
        cell=("0", str(MEMBERS[0]), "x", 2),
    ),
    "hours across": case(
        across([f"{at}:00-{at + 1}:00" for at in range(24)]),
        ACROSS,
        (2, 24, 2),
        1200,
        cell=("101", "11:00", "2024-03-13", 12),
    ),
    "quarters across": case(
        across([f"V{at:02}" for at in range(96)]),
        ACROSS | {"slot": "15min"},
        (2, 96, 2),
        18624,
        cell=("101", "08:00", "2024-03-13", 33),
    ),
    "years across": case(
        text("region,code,2019,2020 / North,N1,1,2 / South,S1,,5"),
        {"layout": "wide", "region": "region", "ignore": "code"},
        (2, 1, 2),
        8,
        1,
    ),
    "dates across": case(
        table(
            "region," + ",".join(str(date(2024, 3, 4 + day)) for day in range(14)),
            [("North", *[3, 1] * 7), ("South", *[2, 5] * 7)],
        ),
        {"layout": "wide", "region": "region", "slot": "1d", "period": "week"},
        (2, 7, 2),
        77,
        cell=("South", "Mon", "2024-03-11", 5),
    ),
    "timetable": case(
        text("zone,day,at / S1,20240304,23:50:00 / S1,20240304,24:20:00 / S2,20240304,25:10:00"),
        Z | {"time": ["day", "at"]},
        (2, 24, 2),
        3,
        cell=("S2", "01:00", "2024-03-05", 1),
    ),
    "repeated hour": case(
        table(
            "time,North",
            [(f"11/03/2024 {at:02}:00", 10) for at in range(1, 25)]
            + [("11/03/2024 02:00 DST", 13)],
        ),
        W | {"stamps": "end", "timezone": "America/Chicago", "date_order": "mdy"},
        (1, 24, 1),
        253,
        cell=("North", "01:00", "2024-11-03", 23),
        says="doubled",
    ),
    "renamed columns": case(
        [text("zone,time / 7,2024-01-31 08:00"), text("Zone,started_at / 7,2024-02-01 08:00")],
        Z | {"rename": "started_at=time"},
        (1, 24, 2),
        2,
    ),
    "baskets": case(text("tea,milk / beer / milk,tea,jam"), {"layout": "baskets"}, (1, 3, 4), 6),
    "lists": case(LISTS, {"row": "b", "column": "items"}, (1, 3, 3), 3, says="give split"),
    "split lists": case(LISTS, {"row": "b", "column": "items", "split": ","}, (1, 3, 3), 7),
}


@pytest.mark.parametrize("name", DATASETS)
def test_a_dataset(name, read):
    files, fields, shape, total, missing, cell, says = DATASETS[name]
    data = read("datasets", files, fields)
    assert (len(data.regions), len(data.rows), len(data.columns[0])) == shape
    assert (data.total, data.missing_cells) == (total, missing)
    assert says in " ".join(data.about["report"]["warnings"])
    if cell:
        region, row, column, value = cell
        matrix = data.matrices[data.regions.index(region)]
        assert matrix[data.rows.index(row), data.columns[0].index(column)] == value


def test_meter_readings_are_refused(read):
    with pytest.raises(rnmf.InputError, match="cumulative"):
        read("datasets", [meters()], S | {"slot": "4h", "absent": "missing"})
