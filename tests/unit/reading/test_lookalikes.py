"""Codes, totals, markers and summaries that look like data, as different publishers write them."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from rnmf import Dataset, Graph

LONG = {"region": "sensor", "time": "at", "value": "n", "slot": "1h"}
ACROSS = {"layout": "wide", "region": "site", "time": "date", "slot": "1h"}


def counts(days=14, every="1h", sensors="ABCD"):
    at = pd.date_range("2024-03-04", f"2024-03-{4 + days}", freq=every, inclusive="left")
    rate, rng = 10 + 90 * np.sin(np.pi * at.hour / 24) ** 2, np.random.default_rng(0)
    frames = [pd.DataFrame({"sensor": one, "at": at, "n": rng.poisson(rate)}) for one in sensors]
    return pd.concat(frames, ignore_index=True)


def changed(frame, lines, reading):
    return frame.assign(n=frame.n.mask(frame.index.isin(lines), reading))


def warnings(found):
    return " ".join(found.report["warnings"])


@pytest.mark.parametrize(
    ("lines", "code"), [([7], 2**31 - 1), ([7, 400, 401], 65535), ([9, 50, 99], 9999)]
)
@pytest.mark.parametrize("aggregate", ["sum", "mean"])
def test_single_error_codes_are_missing(lines, code, aggregate):
    data = Dataset.read(changed(counts(), lines, code), **LONG, aggregate=aggregate)
    assert (data.total, data.missing_cells) == (changed(counts(), lines, 0).n.sum(), len(lines))
    assert {fault["value"] for fault in data.about["faults"]} == {code}


def test_a_code_spoils_the_whole_slot_of_a_finer_reading():
    stuck = changed(counts(every="15min"), range(29, 42), 2040)
    (fault,) = Dataset.read(stuck, **LONG).about["faults"]
    assert (fault["value"], fault["first"][0], fault["slots"]) == (2040, "07:00", 4)
    assert Dataset.read(stuck, **LONG, faults="keep").total == stuck.n.sum()


@pytest.mark.parametrize(("lines", "crowd"), [([20], 8431), ([20, 90, 200], 5000)])
def test_a_crowd_is_no_code(lines, crowd):
    assert not Dataset.read(changed(counts(), lines, crowd), **LONG).missing_cells


def test_hours_of_zeros_are_pointed_out_unless_all_share_them():
    lapse = changed(counts(), range(199, 211), 0)
    data = Dataset.read(lapse, **LONG | {"period": "week"})
    assert "'A' reads 0 from 2024-03-12 07:00 to 2024-03-12 18:00" in warnings(data)
    assert not data.missing_cells
    assert Dataset.read(lapse, **LONG, faults="missing").missing_cells == 12
    storm = changed(lapse, [at + 336 * one for at in range(199, 211) for one in range(4)], 0)
    assert not warnings(Dataset.read(storm, **LONG))


@pytest.mark.parametrize("name", ["England", "0", "Razem", "合計"])
def test_the_sum_of_all_regions_is_left_out_whatever_its_name(name):
    parts = counts(days=2)
    whole = pd.concat([parts, parts.groupby("at", as_index=False).n.sum().assign(sensor=name)])
    late = whole["at"] == whole["at"].max()
    data = Dataset.read(whole[late], extend=Dataset.read(whole[~late], **LONG, absent="missing"))
    assert (data.regions, data.total) == (tuple("ABCD"), parts.n.sum())
    assert name in Dataset.read(whole, **LONG, filter=f"sensor in A,B,C,D,{name}").regions


@pytest.mark.parametrize("name", ["E", "All Saints Road"])
def test_a_region_that_equals_the_others_only_in_all_stays(name):
    parts = counts(days=2)
    own = parts.groupby("at", as_index=False).n.sum().assign(sensor=name)
    whole = pd.concat([parts, own.assign(n=np.roll(own.n, 1))])
    assert name in Dataset.read(whole, **LONG).regions


@pytest.mark.parametrize(("third", "total"), [("Total", 14), ("Both", 14), ("T", 14), ("up", 28)])
def test_a_total_in_a_column_that_no_field_names(third, total, read):
    ways = [("in", 3), ("out", 4), (third, 7)]
    lines = [f"{one},{way},2024-03-04,{n}" for one in "AB" for way, n in ways]
    assert read(" / ".join(["sensor,way,at,n", *lines]), **LONG | {"slot": "1d"}).total == total


@pytest.mark.parametrize("marker", ["-", "n.a.", "(blank)", "(null)", "Null", "#REF!", "undefined"])
def test_other_markers_of_no_member(marker, read):
    assert read(f"m,p / m1,a / m2,b / {marker},a", row="m", column="p").rows == ("m1", "m2")


def test_a_marker_that_is_kept_is_pointed_out(read):
    assert "'NA' was kept" in warnings(read("m,p / EU,a / APAC,b / NA,a", row="m", column="p"))


@pytest.mark.parametrize(
    ("title", "good", "bad"),
    [("IsValid", True, False), ("DataQuality", "good", "Failed"), ("qc", "no error", "no data")],
)
def test_other_status_columns(title, good, bad):
    frame = counts(days=1)
    frame[title] = [bad if at in (5, 6) else good for at in frame.index]
    assert Dataset.read(frame, **LONG).missing_cells == 2


def across(headers):
    return f"site,date,{','.join(headers)} / 1,2024-03-13" + ",5" * len(headers)


def test_ranges_that_sum_up_the_hours_are_not_read(read):
    data = read(across([*(f"{at}-{at + 1}" for at in range(24)), "0-24", "7-19", "22-6"]), **ACROSS)
    assert data.total == 24 * 5
    assert "'0-24'" in warnings(data)


@pytest.mark.parametrize("form", ["{}_{}", "{} {}:00"])
def test_two_measures_for_each_hour_are_not_added_unasked(form, read, refusal):
    table = across([form.format(way, at) for way in ("in", "out") for at in range(24)])
    assert "several columns" in refusal("include", read, table, **ACROSS)
    assert read(table, **ACROSS, include="in*").total == 24 * 5
    assert read(table, **ACROSS, include=["in*", "out*"]).total == 48 * 5


def test_figures_derived_from_the_years_are_no_years(read):
    table = "site,2019,2020,2021 (p),2019-2021,% of 2021 / N,1,2,4,3,30 / S,4,5,6,2,70"
    assert read(table, layout="wide", region="site").columns[0] == ("2019", "2020", "2021 (p)")


def test_a_header_may_lose_its_spaces(read):
    files = "Start Time / 2024-01-01 08:00", "StartTime / 2024-01-02 08:00"
    assert read(*files, time="start_time", slot="1h").total == 2


def test_a_filter_joins_ids_as_all_else_does(read):
    fields = {"row": "z", "column": "p", "filter": "z not in 6001"}
    assert read("z,p / 06001,a / 06003,b", **fields).rows == ("06003",)
    assert read("z,p / 06001,a / 6001,b", **fields).rows == ("06001",)


def graph(lines, **fields):
    return Graph.read(lines.replace(" / ", "\n").encode(), **fields)


@pytest.mark.parametrize(
    "table",
    [
        "zone,total / 1,20 / 2,30 / 3,45",
        "member,spend / 1,20 / 2,30 / 3,45",
        "zone,floors / 1,2 / 2,3 / 3,1 / 4,2",
        "1,200 / 2,300 / 3,450 / 4,20",
        'zone,neighbors / A,"B, C" / B,A / C,A',
    ],
)
def test_other_tables_that_are_no_edges(table, refusal):
    refusal("target", graph, table)


def test_bridges_need_not_share_a_node():
    assert len(graph("from,to / 1,2", extra_edges=b"1,200\n2,300\n3,450\n4,20").edges) == 5


def test_totals_and_markers_are_no_nodes():
    found = graph("from,to / a1,b1 / a1,Total / c1,NA / d1,NA / Total,")
    assert (found.nodes, len(found.edges)) == (("a1", "b1", "c1", "d1"), 1)


def test_a_matrix_of_distances_is_inverted():
    distances = graph(",A,B,C / A,0,100,2500 / B,100,0,2400 / C,2500,2400,0")
    assert distances.weights.argmax() == 0
    assert graph(",A,B,C / A,0,1,3 / B,1,0,2 / C,3,2,0").weights.tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    "header", ["station_lat,station_lng", "Latitude (WGS84),Longitude (WGS84)", "northing,easting"]
)
def test_other_names_of_coordinates(header):
    found = graph(f"id,{header} / A,50,10 / B,50.01,10 / C,50.03,10", neighbors=1)
    assert found.edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("above", ["sep=,", "# exported today", "Sales report / ", "item1,item2"])
def test_what_stands_above_baskets_is_no_basket(above, read):
    data = read(f"{above} / tea,milk / beer / milk,jam", layout="baskets")
    assert (data.rows, data.total) == (("1", "2", "3"), 5)


def test_an_id_may_be_written_as_r_writes_it(read):
    files = "m,p / 100000,a / 7,a", "m,p / 1e+05,b"
    assert read(*files, row="m", column="p").rows == ("7", "100000")


def test_a_status_speaks_only_for_its_own_column(read):
    lines = " / 2024-03-04 00:00,5,ok,6,0 / 2024-03-04 12:00,4,error,7,1"
    wide = read("at,A,A status,B,B-flag" + lines, layout="wide", time="at", slot="12h")
    assert (wide.regions, wide.total) == (("A", "B"), 18)
    assert read("at,speed,speed_qc,n,x" + lines, time="at", value="n", slot="12h").total == 13


def test_a_renamed_station_is_told_by_a_bare_id_but_not_by_a_line_number(read):
    def month(day, name, times):
        return "id,site,at" + f" / 1,{name},{day} 08:00 / 2,X,{day} 08:00" * times

    fields = {"region": "site", "time": "at", "slot": "1h"}
    for times, regions in ((2, ("Old", "X")), (1, ("New", "Old", "X"))):
        files = month("2024-01-31", "Old", times), month("2024-02-01", "New", times)
        assert read(*files, **fields).regions == regions
    both = month("2024-01-31", "Old", 3) + " / 1,New,2024-02-01 08:00"
    assert '"Old=New"' in warnings(read(both, **fields))


def test_the_labels_of_a_matrix_may_stand_last():
    matrix = "Total,A,B,C,zone / 4,1,2,1,Total / 1,0,1,0,A / 2,1,0,1,B / 1,0,1,0,C"
    assert graph(matrix).edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("edges", ["[[1,2],[2,3],[3,4]]", "0 4 z id / 1 2 1 / 2 3 1 / 3 4 1"])
def test_too_many_edges_are_counted_before_they_are_read(edges, monkeypatch, refusal):
    monkeypatch.setattr("rnmf.reading.graphs.edges.MAX_EDGES", 2)
    assert "too many edges" in refusal("edges", graph, edges)


@pytest.mark.parametrize(("zone", "row"), [("Z", "00:00"), ("+0530", "05:00")])
def test_other_spellings_of_a_parquet_offset(zone, row, cells):
    stamps = pa.table({"at": pa.array([0], pa.timestamp("s", zone))})
    parquet.write_table(stamps, file := io.BytesIO())
    assert cells(Dataset.read(file.getvalue(), time="at", slot="1h")) == {(row, "1970-01-01"): 1}
