"""Maps and edges that are easily misread give the right graph, in the library and over HTTP."""

import json
from datetime import datetime

import geopandas
import numpy as np
import pytest
import shapely

import rnmf
from tests.integration.api.files import table, text, zipped


def zones(names="ABCD", size=0.01, gap=0.0, crs="EPSG:4326", places=(0, 1, 2, 5)):
    wests = 10 + (size + gap) * np.array(places)
    boxes = shapely.box(wests, 50, wests + size, 50 + size)
    return geopandas.GeoDataFrame({"zone": list(names)}, geometry=boxes, crs=crs)


def saved(frame, form, folder):
    frame.to_parquet(folder / "map") if form == "parquet" else frame.to_file(folder / f"map.{form}")
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return zipped(files) if form == "shp" else files.popitem()[1]


def topology():
    shapes = [
        {"type": "Polygon", "arcs": [[at]], "properties": {"zone": zone}}
        for at, zone in enumerate("ABCD")
    ]
    arcs = [shapely.get_coordinates(shape).tolist() for shape in zones().geometry]
    objects = {"zones": {"type": "GeometryCollection", "geometries": shapes}}
    return json.dumps({"type": "Topology", "arcs": arcs, "objects": objects}).encode()


STREET = "id,lon,lat / A,10,50 / B,10.01,50 / C,10.025,50"
NEAREST = {"neighbors": 1}
GRAPHS = {
    "point at zero": (text(f"{STREET} / D,0,0"), NEAREST, "ABCD", "AB BC"),
    "swapped point": (text(f"{STREET} / D,50,10"), NEAREST, "ABCD", "AB BC"),
    "total of points": (text(f"{STREET} / Total,,"), {}, "ABC", "AB AC BC"),
    "one column": (
        text('id,at / A,"50.0, 10.0" / B,"50.0, 10.01" / C,"50.0, 10.025"'),
        NEAREST,
        "ABC",
        "AB BC",
    ),
    "ring": (
        text("0 4 z id / 1 2 / 2 4 / 2 2 / 1 3 / 3 2 / 2 4 / 4 2 / 1 3"),
        {},
        "1234",
        "12 14 23 34",
    ),
    "gal": (text("3 / 1 1 / 2 / 2 2 / 1 3 / 3 1 / 2"), {}, "123", "12 23"),
    "gwt": (text("0 3 z id / 1 2 1 / 2 3 0.5"), {}, "123", "12 23"),
    "total of a matrix": (
        text(",A,B,C / A,0,1,0 / B,1,0,1 / C,0,1,0 / Total,1,2,1"),
        {},
        "ABC",
        "AB BC",
    ),
    "topojson": (topology(), {}, "ABCD", "AB BC"),
    "wkt": (zones().to_wkt().to_csv(index=False).encode(), {}, "ABCD", "AB BC"),
    "shapefile": ((zones(), "shp"), {}, "ABCD", "AB BC"),
    "geopackage": ((zones(), "gpkg"), {}, "ABCD", "AB BC"),
    "geoparquet": ((zones(), "parquet"), {}, "ABCD", "AB BC"),
    "metres": ((zones(size=10, gap=2, crs="EPSG:3857"), "geojson"), {}, "ABCD", "AB BC"),
    "split zone": (
        (zones("ABCA", places=range(4)), "geojson"),
        {"id_property": "zone"},
        "ABC",
        "AB AC BC",
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph(name, read, tmp_path):
    file, fields, nodes, edges = GRAPHS[name]
    graph = read("graphs", [file if isinstance(file, bytes) else saved(*file, tmp_path)], fields)
    assert sorted(graph.nodes) == list(nodes)
    assert sorted("".join(sorted(edge[:2])) for edge in graph.triples()) == edges.split()


def test_a_nearer_neighbour_weighs_more(read):
    graph = read("graphs", [text("from,to,cost / A,B,100 / B,C,2500")], {"weight": "cost"})
    assert graph.weights[0] == pytest.approx(25 * graph.weights[1])


@pytest.mark.parametrize(
    ("in_data", "in_graph"),
    [
        ("6001 6013 32031", "06001 06013 32031"),
        ("20246.0 20247.0 T-7", "20246 20247 T-7"),
        ("20246.0 20247.0 20248.0", "20246.0 20247.0 20248.0"),
        ("4120.1 4120.01 4121.02", "4120.10 4120.01 4121.02"),
    ],
)
def test_a_graph_joins_data_that_spells_its_ids_differently(in_data, in_graph, read):
    trips = table("zone,time", [(one, datetime(2024, 3, 4)) for one in in_data.split()])
    data = read("datasets", [trips], {"region": "zone", "time": "time", "slot": "1h"})
    a, b, c = in_graph.split()
    graph = read("graphs", [table("source,target", [(a, b), (b, c)])], {})
    model = rnmf.fit(data, graph, rank=1, max_iter=2)
    assert (len(model.graph.edges), model.graph.isolated) == (2, ())


def test_a_table_of_counts_is_refused(read):
    with pytest.raises(rnmf.InputError, match="no list of edges"):
        read("graphs", [text("sensor_id,count / 1,12 / 2,30 / 3,7 / 4,12")], {})
