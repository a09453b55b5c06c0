"""Maps and neighbour lists in the formats of GIS tools, and tables that only look like graphs."""

import json
import sqlite3
import zipfile
from contextlib import closing

import geopandas
import numpy as np
import polars as pl
import pytest
import shapely

from rnmf import Graph, LimitError

PATH = {("A", "B"), ("B", "C")}
CHAIN = {("A", "B"), ("B", "C"), ("C", "D")}
STREET = "A,10.000,50\nB,10.010,50\nC,10.025,50\nD,10.045,50\n"


def pairs(graph):
    return {tuple(sorted(triple[:2])) for triple in graph.triples()}


def zones(crs="EPSG:4326", size=0.01, gap=0.0):
    """A, B and C in a row, and D apart."""
    wests = 10 + (size + gap) * np.array([0, 1, 2, 5])
    boxes = shapely.box(wests, 50, wests + size, 50 + size)
    return geopandas.GeoDataFrame(
        {"zone": list("ABCD"), "name": list("äbcd")}, geometry=boxes, crs=crs
    )


def zipped(folder, *names):
    with zipfile.ZipFile(folder / "map.zip", "w") as archive:
        for path in (path for name in names for path in folder.glob(f"{name}.*")):
            archive.write(path, f"export/{path.name}")
    return folder / "map.zip"


def saved(frame, form, folder):
    path = folder / f"zones.{form}"
    if form == "frame":
        return frame
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "csv":
        frame.to_wkt().to_csv(path, index=False)
    else:
        frame.to_file(path)
    return zipped(folder, "zones") if form == "shp" else path


@pytest.mark.parametrize("form", ["shp", "gpkg", "parquet", "geojson", "csv", "frame"])
def test_every_format_gives_the_same_graph_and_map(form, tmp_path):
    graph = Graph.read(saved(zones(), form, tmp_path))
    assert (pairs(graph), graph.isolated) == (PATH, ("D",))
    assert graph.about["names"]["A"] == "ä"
    first = shapely.geometry.shape(graph.about["geometry"]["features"][0]["geometry"])
    assert first.bounds == pytest.approx((10, 50, 10.01, 50.01))


@pytest.mark.parametrize("form", ["shp", "gpkg", "parquet", "geojson", "frame"])
def test_a_small_map_in_metres_is_not_taken_for_degrees(form, tmp_path):
    graph = Graph.read(saved(zones("EPSG:3857", size=10, gap=2), form, tmp_path))
    assert pairs(graph) == PATH
    assert not graph.about["geographic"]


def topology(uses=1):
    def square(west):
        return [[west, 0], [0, 1], [1, 0], [0, -1], [-1, 0]]

    shapes = [
        {"type": "Polygon", "arcs": [[at]] * uses, "properties": {"zone": zone}}
        for at, zone in enumerate("ABCD")
    ]
    return {
        "type": "Topology",
        "transform": {"scale": [0.01, 0.01], "translate": [10, 50]},
        "arcs": [square(west) for west in (0, 1, 2, 9)],
        "objects": {"zones": {"type": "GeometryCollection", "geometries": shapes}},
    }


def test_topojson_is_read_and_its_reused_borders_are_bounded(monkeypatch):
    assert pairs(Graph.read(json.dumps(topology()).encode())) == PATH
    monkeypatch.setattr("rnmf.reading.graphs.gis_files.MOST_POINTS", 100)
    with pytest.raises(LimitError, match="points in the map"):
        Graph.read(topology(uses=6))


def test_one_of_several_layers_must_be_named(tmp_path, refusal):
    for name, frame in {"zones": zones(), "two": zones().head(2)}.items():
        frame.to_file(tmp_path / "all.gpkg", layer=name)
        frame.to_file(tmp_path / f"{name}.shp")
    for path in (tmp_path / "all.gpkg", zipped(tmp_path, "zones", "two")):
        assert "'two', 'zones'" in refusal("layer", Graph.read, path)
        assert Graph.read(path, layer="two").nodes == ("A", "B")


def test_a_file_that_points_to_another_is_not_followed(tmp_path, refusal):
    zones().to_file(other := tmp_path / "other.geojson")
    zones().to_file(tmp_path / "zones.shp")
    (tmp_path / "zones.shp").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{other}</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    assert "no shapefile" in refusal("file", Graph.read, zipped(tmp_path, "zones"))


def test_a_layer_that_is_a_view_is_not_run(tmp_path, refusal):
    zones().to_file(path := tmp_path / "zones.gpkg")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "ALTER TABLE zones RENAME TO t; CREATE VIEW zones AS SELECT * FROM t"
        )
    assert "holds no map" in refusal("file", Graph.read, path)


def test_an_incomplete_shapefile_is_refused_by_the_part_that_it_lacks(tmp_path, refusal):
    zones().to_file(tmp_path / "zones.shp")
    (tmp_path / "zones.dbf").unlink()
    assert ".dbf" in refusal("file", Graph.read, zipped(tmp_path, "zones"))


@pytest.mark.parametrize(
    "cell",
    [
        "GEOMETRYCOLLECTION (" * 200_000 + "POINT (0 0)" + ")" * 200_000,
        b"\x01\x07\0\0\0\x01\0\0\0" * 200_000,
    ],
    ids=["wkt", "wkb"],
)
def test_endlessly_nested_geometry_is_refused(cell):
    with pytest.raises(LimitError, match="geometry collection"):
        Graph.read(pl.DataFrame({"zone": ["A"], "geometry": [cell]}))


def test_a_zone_in_two_parts_is_one_node():
    graph = Graph.read(
        zones().assign(zone=list("ABCA"), geometry=zones().geometry), id_property="zone"
    )
    assert (graph.nodes, pairs(graph)) == (("A", "B", "C"), PATH)
    assert graph.about["geometry"]["features"][0]["geometry"]["type"] == "MultiPolygon"


@pytest.mark.parametrize("strays", ["E,0,0", "E,50,10.03", "E,0,0\nF,0,0", "E,50,10\nF,50,10.01"])
def test_points_with_wrong_positions_are_named_and_not_joined(strays):
    graph = Graph.read(f"sensor,lon,lat\n{STREET}{strays}".encode(), neighbors=2)
    assert all(set(pair) <= set("ABCD") or set(pair) == {"E", "F"} for pair in pairs(graph))
    assert "'E'" in graph.report["warnings"][0]


def test_a_remote_sensor_in_a_national_network_keeps_its_neighbours():
    graph = Graph.read(b"id,lon,lat\nA,10,50\nB,10.5,50\nC,11.1,50\nD,25,50", neighbors=1)
    assert pairs(graph) == CHAIN


@pytest.mark.parametrize(
    ("title", "form"),
    [("location", '"{1}.0, {0}"'), ("at", '"({1}.0, {0})"'), ("lon/lat", "{0} {1}.0")],
)
def test_a_position_may_stand_in_one_column(title, form):
    lines = [f"{id},{form.format(*at)}" for id, *at in (x.split(",") for x in STREET.split())]
    graph = Graph.read("\n".join([f"sensor,{title}", *lines]).encode(), neighbors=1)
    assert pairs(graph) == CHAIN
    assert graph.about["geometry"]["features"][0]["geometry"]["coordinates"] == [10, 50]


@pytest.mark.parametrize(
    "table",
    [
        b",A,B,C,Total\nA,0,1,0,1\nB,1,0,1,2\nC,0,1,0,1\nTotal,1,2,1,4\n",
        b",A,B,C,Total\nA,0,1,0,1\nB,1,0,1,2\nC,0,1,0,1\n",
        b"sensor,lon,lat\nTotal,,\nA,10,50\nB,10.01,50\nC,10.025,50\n",
    ],
)
def test_a_total_is_no_node(table):
    graph = Graph.read(table, neighbors=1)
    assert (graph.nodes, pairs(graph)) == (("A", "B", "C"), PATH)


@pytest.mark.parametrize("header", ["4", "0 4", "0 4 zones zone"])
def test_gal_lists_each_nodes_neighbours(header):
    graph = Graph.read(f"{header}\r\nA 1\r\nB\r\nD 0\r\n\r\nB 2\r\nA C\r\nC 1\r\nB\r\n".encode())
    assert (pairs(graph), graph.isolated) == (PATH, ("D",))


def test_gwt_gives_weights_or_distances():
    text = b"0 3 zones zone\n11 12 1\n12 11 1\n12 13 4\n13 12 4\n"
    assert Graph.read(text).triples() == [("11", "12", 1), ("12", "13", 4)]
    assert Graph.read(text, weight_means="distance").weights.tolist() == [2.5, 0.625]


def test_an_edge_list_that_starts_like_gal_stays_one_and_a_cut_gal_is_refused(tmp_path, refusal):
    assert len(Graph.read(b"0 4\n4 1\n1 2\n").edges) == 3
    assert len(Graph.read(b"0 4 1.5\n4 1 2\n1 2 1\n").edges) == 3
    (path := tmp_path / "cut.gal").write_text("0 4\n11 2\n12 14\n12 2\n")
    assert "GAL" in refusal("file", Graph.read, path)


@pytest.mark.parametrize(
    "table",
    [
        b"sensor_id,count\n101,12\n102,7\n103,12\n104,30\n",
        b"zone,population\nNorth,1200\nSouth,700\n",
        b"zone,borough id\nSoho,M\nHarlem,M\nAstoria,Q\n",
        b"10.1,50.2\n10.3,50.4\n10.5,50.6\n",
    ],
)
def test_a_table_of_figures_is_not_read_as_edges(table, refusal):
    assert "no list of edges" in refusal("target", Graph.read, table)


@pytest.mark.parametrize(
    "table",
    [
        b"1,2\n3,4\n",
        b"id1,id2\n1,2\n3,4\n",
        b"stop,next\n1,2\n2,3\n",
        b"zone,neighbour\n1,2\n1,3\n",
    ],
)
def test_edges_under_other_headers_are_still_read(table):
    assert len(Graph.read(table).edges) == 2


@pytest.mark.parametrize(
    ("title", "fields", "nearer_weighs_more"),
    [
        ("cost", {}, True),
        ("lengthKm", {}, True),
        ("shared_border_length", {}, False),
        ("trips", {}, False),
        ("cost", {"weight_means": "closeness"}, False),
        ("trips", {"weight_means": "distance"}, True),
    ],
)
def test_distances_are_not_taken_for_closeness(title, fields, nearer_weighs_more):
    graph = Graph.read(f"from,to,{title}\nA,B,100\nB,C,2500\n".encode(), weight=title, **fields)
    assert (graph.weights[0] > graph.weights[1]) == nearer_weighs_more


def test_a_map_and_bridges_may_spell_the_ids_differently():
    points = b"id,lon,lat\n6001,10,50\n6003,10.1,50\n6005,10.2,50\n"
    graph = Graph.read(
        [("06001", "06003"), ("06003", "06005")], geometry=points, extra_edges=[(6001, 6005)]
    )
    assert (graph.nodes, len(graph.edges)) == (("06001", "06003", "06005"), 3)
    assert len(graph.report["warnings"]) == 2
