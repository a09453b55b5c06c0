import gzip
import io
import json
from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from rnmf import Dataset
from rnmf.reading.files.sources import Upload

FIELDS = {"region": "zone", "time": "time", "value": "trips", "slot": "12h", "absent": "zero"}
CLEAN = "zone,time,trips\n007,2024-03-13 00:00:00,1234.5\nCafé,2024-03-14 13:00:00,2\n"
EXPECTED = {("007", "00:00", "2024-03-13"): 1234.5, ("Café", "12:00", "2024-03-14"): 2}
FRAME = pl.read_csv(CLEAN.encode(), schema_overrides={"zone": pl.String}, try_parse_dates=True)

SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "title rows": "Trips by zone, March\nzone,all\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "header case": CLEAN.replace("zone,time,trips", " ZONE ,Time,Trips"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "closing total": CLEAN + "Total,,1236.5\n",
    "total and notes": CLEAN + "Total,2024-03-14,1236.5\n\nSource: the city\n(2 rows)\n",
    "joined marked files": CLEAN.replace("Café", "\ufeffZone,Time,Trips\nCafé"),
    "joined files": CLEAN.replace("Café", "zone,time,trips\nCafé"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_reads_like_a_clean_one(name, cells):
    assert cells(Dataset.read(SAVED[name].encode(), **FIELDS)) == EXPECTED


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "source",
    [
        gzip.compress(CLEAN.encode()),
        written(FRAME.write_parquet),
        written(FRAME.write_ndjson),
        written(FRAME.write_json),
        written(lambda buffer: FRAME.write_excel(buffer, position="B3")),
        written(FRAME.cast({"zone": pl.Binary}).write_parquet),
        FRAME,
        FRAME.lazy().with_columns(pl.col("zone").cast(pl.Categorical)),
        FRAME.to_pandas(),
        FRAME.to_pandas().set_index("time"),
        {"lines": json.loads(FRAME.write_json())},
    ],
    ids=range(11),
)
def test_every_format_gives_the_same_cells(source, cells):
    assert cells(Dataset.read(source, **FIELDS)) == EXPECTED


def test_an_upload_is_read_by_content_and_called_by_its_name(tmp_path, cells, refusal):
    path = tmp_path / "[a]*.tmp"
    FRAME.write_parquet(path)
    assert cells(Dataset.read(path, **FIELDS)) == EXPECTED
    upload = Upload(path, "march.csv")
    message = refusal("value", Dataset.read, upload, **FIELDS | {"value": "rides"})
    assert message == "march.csv has no column 'rides'; its columns are 'zone', 'time', 'trips'"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_never_guessed(encoding, cells, refusal):
    refusal("encoding", Dataset.read, CLEAN.encode(encoding), **FIELDS)
    assert cells(Dataset.read(CLEAN.encode(encoding), encoding=encoding, **FIELDS)) == EXPECTED


def test_a_workbook_with_two_fitting_sheets_needs_one_named(cells, refusal):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        FRAME.write_excel(book, "March")
        FRAME.head(1).write_excel(book, "Draft")
    assert "'March', 'Draft'" in refusal("sheet", Dataset.read, buffer.getvalue(), **FIELDS)
    assert cells(Dataset.read(buffer.getvalue(), sheet="March", **FIELDS)) == EXPECTED


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-13T15:30:00.250",
        "2024/3/13 15:30",
        "13.03.2024 15:30",
        "13/03/2024 15:30:00",
        "3/13/24 3:30 PM",
        "13-Mar-2024 15:30",
        "Wed, 13 Mar 2024 15:30:00 GMT",
        "March 13th, 2024 at 3:30 p.m.",
        "20240313T153000",
        "202403131530",
        "2024年3月13日 15:30",
        "2024-03-13T15:30:00+09:00",
        "20240313 1530",
        "13 Mar 2024 153000",
        "13MAR2024:15:30:00",
        "13/Mar/2024:15:30:00 +0100",
        "1710343800000000000",
        "1710343800",
        "1710343800000",
        "45364.6458333333",
    ],
)
def test_other_spellings_of_a_time(stamp, read, cells):
    assert cells(read(f'at / "{stamp}"', time="at", slot="30min")) == {("15:30", "2024-03-13"): 1}


def test_dates_that_fit_two_orders_are_refused_until_one_is_given(read, refusal):
    text, fields = "at / 03/04/2024 / 04/04/2024", {"time": "at", "slot": "1d"}
    assert "line 2, at: '03/04/2024'" in refusal("date_order", read, text, **fields)
    assert read(text, date_order="dmy", **fields).columns[0][0] == "2024-04-03"
    assert read(text, date_order="mdy", **fields).columns[0][0] == "2024-03-04"


def test_one_order_must_fit_the_whole_column(read, refusal):
    assert "line" in refusal("time", read, "at / 13/04/2024 / 04/14/2024", time="at", slot="1d")


def test_a_pattern_reads_any_other_spelling(read):
    dataset = read("at / 2024:073", time="at", slot="1d", time_format="%Y:%j")
    assert dataset.columns[0] == ("2024-03-13",)


@pytest.mark.parametrize(
    ("number", "decimal", "value"), [("1.234", ",", 1234), ("1,234", ",", 1.234)]
)
def test_a_mark_that_may_group_thousands_is_refused_until_explained(
    number, decimal, value, read, refusal
):
    text, fields = f"a;b;v / x;y;{number}", {"row": "a", "column": "b", "value": "v"}
    refusal("decimal", read, text, **fields)
    assert read(text, decimal=decimal, **fields).total == value


@pytest.mark.parametrize(
    ("line", "field", "cause"),
    [
        ("x,y,1,5", "file", "more fields than the header"),
        ("x,y,about 3", "value", "line 3, v: 'about 3'"),
        ("x,y,inf", "value", "line 3"),
        ('x,y,1,"open / z,y,1', "file", "quote mark is not closed (the file line 3"),
    ],
)
def test_a_broken_line_is_named(line, field, cause, read, refusal):
    assert cause in refusal(field, read, f"a,b,v / x,y,1 / {line}", row="a", column="b", value="v")


def test_inch_marks_and_line_breaks_in_fields_lose_no_line(read):
    dataset = read('a,b / 5" nail,y / "two / lines",y / 6" nail, "y"', row="a", column="b")
    assert (dataset.rows, dataset.columns[0]) == (('5" nail', '6" nail', "two\nlines"), ("y",))


@pytest.mark.parametrize(
    "stamp", ["2024-01-01 05:00+09:00", pd.Timestamp("2024-01-01 05:00", tz="Asia/Tokyo")]
)
def test_pandas_zones_and_missing_values_carry_over(stamp, cells):
    frame = pd.DataFrame({"at": pd.to_datetime([stamp] * 2), "n": pd.array([3, None], "Int64")})
    dataset = Dataset.read(frame, time="at", value="n", slot="1h", absent="zero")
    assert cells(dataset) == {("05:00", "2024-01-01"): 3}


def test_labels_are_the_same_text_whatever_their_type(read):
    typed = pd.DataFrame({"a": [4.0, 10.0], "b": [datetime(2024, 1, 2)] * 2})
    for dataset in (
        Dataset.read(typed, row="a", column="b"),
        read("a,b / 4.0,2024-01-02 / 10.0,2024-01-02", row="a", column="b"),
    ):
        assert (dataset.rows, dataset.columns[0]) == (("4", "10"), ("2024-01-02",))


def test_regions_are_sorted_as_text_and_keep_their_zeros(read):
    dataset = read("z,a,b / 2,x,y / 10,x,y / 007,x,y / NA,x,y", region="z", row="a", column="b")
    assert dataset.regions == ("007", "10", "2")
    assert "for having no region" in dataset.report["warnings"][-1]


def test_a_note_below_the_dates_is_left_out_but_a_thin_line_is_not(read):
    dataset = read("at,z / 2024-01-01,a /  / Source: the city", region="z", time="at", slot="1d")
    assert [entry["reason"] for entry in dataset.report["left_out"]] == ["being a closing note"]
    wide = "at,a,b,c,d / 2024-01-01,1,1,1,1 /  / 2024-01-02,,,,1"
    assert read(wide, layout="wide", time="at", slot="1d").total == 5


def sheet(number_formats, *rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        page = book.add_worksheet()
        for at, number_format in enumerate(number_formats):
            page.set_column(at, at, cell_format=book.add_format({"num_format": number_format}))
        for at, row in enumerate(rows):
            page.write_row(at, 0, row)
    return buffer.getvalue()


@pytest.mark.parametrize("closing", [[], ["Total"]])
def test_a_time_that_drifted_in_a_sheet_stays_in_the_hour_shown(closing, cells):
    book = sheet(["dd/mm/yy hh:mm"], ["at"], [45292 + 7 / 24 - 3e-8], closing)
    assert cells(Dataset.read(book, time="at", slot="1h")) == {("07:00", "2024-01-01"): 1}


def test_hours_that_a_sheet_holds_as_durations(cells):
    book = sheet(["dd/mm/yy", "[h]:mm"], ["day", "until"], [45292, 7 / 24 + 3e-8], [45292, 1])
    dataset = Dataset.read(book, time=["day", "until"], slot="1h", stamps="end")
    assert cells(dataset) == {("06:00", "2024-01-01"): 1, ("23:00", "2024-01-01"): 1}


def test_a_marker_is_found_among_single_precision_numbers():
    frame = pl.DataFrame({"a": "x", "b": "y", "v": pl.Series([999.9], dtype=pl.Float32)})
    dataset = Dataset.read(frame, row="a", column="b", value="v", missing_values="999.9")
    assert dataset.missing_cells == 1


def test_lines_between_two_stray_quote_marks_are_pointed_out(read):
    text = 'a,b,note / x,y,"Deluxe / z,y,pan / w,y,12" / v,y,"two / lines"'
    (warning,) = read(text, row="a", column="b").report["warnings"]
    assert "1 quoted fields" in warning
    assert "line 2" in warning
