"""Old workbooks, zips of tables, and Parquet's less common types."""

import gzip
import io
import uuid
import zipfile
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
import xlwt
from pyarrow import parquet

from rnmf import Dataset

TRIPS = {"region": "zone", "time": "at", "slot": "1h"}
EIGHT = datetime(2024, 3, 4, 8, 10)
EXPECTED = {("A", "08:00", "2024-03-04"): 1}


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_parquet(columns, footer=None, **options):
    file, table = io.BytesIO(), pa.table(columns)
    with parquet.ParquetWriter(file, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(footer or {})
    return file.getvalue()


@pytest.mark.parametrize("from_1904", [False, True])
def test_an_old_workbook(from_1904, cells):
    book, file = xlwt.Workbook(), io.BytesIO()
    book.dates_1904 = from_1904
    book.add_sheet("notes").write(0, 0, "Made by the traffic office")
    sheet = book.add_sheet("trips")
    sheet.write(0, 0, "Trips in March")
    for at, title in enumerate(["zone", "at", "day", "clock", "n"]):
        sheet.write(2, at, title)
    for at, (cell, form) in enumerate(
        [(7, ""), (EIGHT, "d/m/yy h:mm"), (EIGHT.date(), "d/m/yy"), (time(8), "h:mm"), (1.234, "")]
    ):
        sheet.write(3, at, cell, xlwt.easyxf(num_format_str=form or "General"))
    book.save(file)
    for stamp in ("at", ["day", "clock"]):
        dataset = Dataset.read(file.getvalue(), value="n", absent="zero", **TRIPS | {"time": stamp})
        assert cells(dataset) == {("7", "08:00", "2024-03-04"): 1.234}


def test_day_numbers_of_a_workbook_that_counts_from_1904(cells):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"date_1904": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["zone", "at"])
        sheet.write_row(1, 0, ["A", 43893 + 8.5 / 24])
    assert cells(Dataset.read(file.getvalue(), **TRIPS)) == EXPECTED


def day(number):
    return f"zone,at\nA,2024-03-0{number} 08:10".encode()


def test_a_zip_of_tables_is_read_as_its_files(cells, refusal):
    clutter = {"__MACOSX/._a.csv": b"\0\5", "README.txt": b"\xff", "map.png": b"\0", "d/": b""}
    assert cells(Dataset.read(zipped(**{"d/a.csv": day(4)}, **clutter), **TRIPS)) == EXPECTED
    tables = {"a.csv": day(4), "b.csv.gz": gzip.compress(day(5)), "c.zip": zipped(c=day(6))}
    archive = zipped(**tables, **{"stations.csv": b"id,name\n1,Elm St"})
    dataset = Dataset.read(archive, **TRIPS)
    assert dataset.total == 3
    assert "stations.csv has none of the named columns" in dataset.report["warnings"][0]
    assert cells(Dataset.read(archive, inside="a.*", **TRIPS)) == EXPECTED
    assert "'a.csv'" in refusal("inside", Dataset.read, archive, inside="x.csv", **TRIPS)


def test_zips_that_hold_no_table_are_refused(refusal):
    assert "no table" in refusal("file", Dataset.read, zipped(a=b"1", b=b"2"), **TRIPS)
    nested = day(4)
    for _ in range(5):
        nested = zipped(**{"inner.zip": nested})
    assert "inside each other" in refusal("file", Dataset.read, nested, **TRIPS)


@pytest.mark.parametrize(
    ("frequency", "first"),
    [("h", "08:00 03-04"), ("D", "00:00 03-04"), ("W", "00:00 03-04"), ("M", "00:00 03-01")],
)
def test_a_pandas_period_is_its_start(frequency, first, cells):
    frame = pd.DataFrame({"zone": "A", "at": pd.PeriodIndex([EIGHT], freq=frequency)})
    assert cells(Dataset.read(frame.to_parquet(), **TRIPS)) == {
        ("A", first[:5], f"2024-{first[6:]}"): 1
    }


@pytest.mark.parametrize("minutes", [330, -210, 120])
def test_stamps_with_a_fixed_offset(minutes, cells, capfd):
    local = EIGHT.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    frame = pd.DataFrame({"zone": ["A"], "at": [local]})
    for source in (frame, frame.to_parquet()):
        assert cells(Dataset.read(source, **TRIPS)) == EXPECTED
        (key,) = cells(Dataset.read(source, timezone="UTC", **TRIPS))
        assert key[1] == f"{local.astimezone(UTC):%H}:00"
    assert not capfd.readouterr().err


def test_int96_stamps(cells):
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    columns = {"zone": ["A", "A"], "at": [EIGHT + timedelta(hours=5), datetime(9999, 12, 31)]}
    fields = TRIPS | {"timezone": "America/New_York"}
    by_spark = as_parquet(columns, {"org.apache.spark.version": "3.5.1"}, **options)
    assert cells(Dataset.read(by_spark, **fields)) == EXPECTED
    report = Dataset.read(as_parquet(columns, **options), **fields).report
    assert ("INT96" in report["warnings"][0], report["lines_left_out"]) == (True, 1)


ID = uuid.UUID("aaaaaaaa-aaaa-4aaa-8aaa-aaaaaaaaaaaa")


@pytest.mark.parametrize(
    ("column", "label"),
    [
        (pa.array([ID.bytes], pa.uuid()), str(ID)),
        (pa.array([b"\xff\x01"]), "ff01"),
        (pa.array([b"tea"]), "tea"),
        (pa.array([Decimal("12.00")]), "12"),
        (pa.array([2**63 + 1], pa.uint64()), str(2**63 + 1)),
        (pa.array([4.0], pa.float16()), "4"),
        (pa.array([4120.1], pa.float32()), "4120.1"),
        (pa.array([date(2024, 3, 4)], pa.date64()), "2024-03-04"),
        (pa.array(['"a"'], pa.json_()), '"a"'),
        (pa.array([7]).dictionary_encode(), "7"),
        (pa.array(["a"], pa.string_view()), "a"),
    ],
    ids=lambda given: str(getattr(given, "type", "")),
)
def test_every_plain_type_may_be_a_label(column, label):
    others = {"map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "nothing": [None]}
    file = as_parquet({"who": column, "what": ["tea"], "n": [Decimal("1.5")], **others})
    dataset = Dataset.read(file, row="who", column="what", value="n")
    assert (dataset.rows, dataset.total) == ((label,), 1.5)


def test_a_field_of_a_record_is_named_with_a_dot(cells):
    file = as_parquet({"start": [{"zone": "A", "day": EIGHT.date()}], "clock": [EIGHT.time()]})
    dataset = Dataset.read(file, region="start.zone", time=["start.day", "clock"], slot="1h")
    assert cells(dataset) == EXPECTED
