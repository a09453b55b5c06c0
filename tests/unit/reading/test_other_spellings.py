"""Clock changes, headers and maps as further publishers and tools write them."""

import io
import json
import zipfile

import pandas as pd
import polars as pl
import pytest

from rnmf import Dataset, Graph

STAMPED = {"time": "at", "value": "n", "slot": "1h", "absent": "zero"}
ACROSS = {"layout": "wide", "region": "site", "time": "date", "slot": "1h"}


def graph(lines, **fields):
    return Graph.read(lines.replace(" / ", "\n").encode(), **fields)


@pytest.mark.parametrize(
    ("stamp", "zone", "row"),
    [
        ("2024-07-01 12:00 EDT", "America/New_York", "12:00"),
        ("2024-07-01 12:00 EST", "America/New_York", "13:00"),
        ("7/13/2024 12:00 PM MST", "America/Phoenix", "12:00"),
        ("13.07.2024 12:00 MESZ", "Europe/London", "11:00"),
        ("2024-07-01 12:00 CST", "Asia/Shanghai", "12:00"),
        ("2024-07-01 12:00 NZST", None, "12:00"),
    ],
)
def test_a_stamp_may_name_its_zone(stamp, zone, row, read, cells):
    assert [at for at, _ in cells(read(f"at,n / {stamp},1", **STAMPED, timezone=zone))] == [row]


def test_an_unknown_zone_is_not_taken_for_the_given_one(read, refusal):
    refusal("timezone", read, "at,n / 2024-07-01 12:00 JST,1", **STAMPED, timezone="UTC")


def hours_ending(date, values):
    header = ",".join(f"HE{hour}" for hour in range(1, 26))
    return f"site,date,{header} / A,{date}," + ",".join(map(str, values))


@pytest.mark.parametrize(
    ("date", "values", "at_one", "at_23"),
    [
        ("2024-11-02", [*range(1, 25), ""], 2, 24),
        ("2024-11-03", range(1, 26), 2 + 3, 25),
        ("2024-03-10", [*range(1, 24), "", ""], 2, 23),
        ("2024-03-10", [1, 2, "", *range(4, 25), 0], 2, 24),
    ],
)
def test_hours_across_may_go_on_to_a_25th(date, values, at_one, at_23, read, cells):
    data = read(hours_ending(date, values), **ACROSS, timezone="America/New_York")
    found = cells(data)
    assert (found["A", "01:00", date], found["A", "23:00", date]) == (at_one, at_23)
    assert (data.total, data.columns[0]) == (sum(filter(None, values)), (date,))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_a_25th_hour_needs_a_clock_that_goes_back(zone, read, refusal):
    refusal("timezone", read, hours_ending("2024-11-02", [1] * 25), **ACROSS, timezone=zone)


def test_the_repeated_hour_may_have_two_columns(read, cells):
    header = ",".join(map(str, [1, 2, "3A", "3B", *range(4, 25)]))
    data = read(f"site,date,{header} / A,2024-10-27" + ",1" * 25, **ACROSS)
    assert (data.total, cells(data)["A", "02:00", "2024-10-27"]) == (25, 2)


@pytest.mark.parametrize(
    "lines",
    [
        "Items / tea,milk / beer",
        "0,1,2 / tea,milk, / beer,,",
        "basket,items / 71,tea,milk / 72,beer",
        "Item(s),Item 1,Item 2 / 2,tea,milk / 1,beer,",
        "Item 2,Item 1,till / tea,milk,7 / ,beer,7",
        ",V1,V2 / 1,tea,milk / 2,beer,",
    ],
)
def test_headers_and_ids_are_no_items(lines, read):
    data = read(lines, layout="baskets")
    assert (data.columns[0], data.total) == (("beer", "milk", "tea"), 3)


def test_an_item_may_be_called_products(read):
    assert read("tea,baby products / beer", layout="baskets").total == 3


@pytest.mark.parametrize(
    "lines",
    [
        "A,B,C, / 0,1,0,A / 1,0,1,B / 0,1,0,C",
        "1,2,3, / 0,1,0,1 / 1,0,1,2 / 0,1,0,3",
        "A,B,C / A,0,1,0 / B,1,0,1 / C,0,1,0",
    ],
)
def test_the_labels_of_a_matrix_need_no_header(lines):
    assert graph(lines).edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("header", ["upstream,downstream", "PULocationID,DOLocationID"])
def test_a_chain_is_a_list_of_edges(header):
    assert len(graph(f"{header} / 1,2 / 2,3 / 3,4").edges) == 3


def test_a_longer_shared_border_is_closer():
    table = "src,nbr,LENGTH,NODE_COUNT / A,B,100,0 / B,C,5,0"
    assert graph(table, target="nbr", weight="LENGTH").weights.tolist() == [100, 5]


def test_a_zipped_map_may_come_with_its_metadata():
    features = [
        {"type": "Feature", "id": at, "geometry": {"type": "Point", "coordinates": [10, at]}}
        for at in (50, 51)
    ]
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(
            "a.geojson", json.dumps({"type": "FeatureCollection", "features": features})
        )
        archive.writestr("metadata.xml", "<about/>")
    assert Graph.read(file.getvalue()).nodes == ("50", "51")


def test_one_part_of_a_shapefile_is_named(refusal):
    assert "Zip it" in refusal("file", Graph.read, b"\0\0\x27\x0a" + bytes(96))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("title", ["member", "CustomerID", "card_id"])
def test_a_first_column_of_numbered_members_labels_a_frame(library, title):
    data = Dataset.of(library.DataFrame({title: [3, 1, 2], "tea": [1, 0, 4], "jam": [0, 2, 0]}))
    assert (data.rows, data.total) == (("3", "1", "2"), 7)
