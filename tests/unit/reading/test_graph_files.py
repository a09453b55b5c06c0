import json

import pytest

from rnmf import Graph, LimitError

PATH = {("a", "b"): 1, ("b", "c"): 1}
WEIGHTED = {("a", "b"): 1.5, ("b", "c"): 2}


def edges(graph):
    pairs = (tuple(sorted(graph.nodes[end] for end in edge)) for edge in graph.edges)
    return dict(zip(pairs, graph.weights, strict=True))


def square(name, west, **properties):
    ring = [[west, 0], [west + 0.01, 0], [west + 0.01, 0.01], [west, 0.01], [west, 0]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "properties": {"zone": name, **properties}, "geometry": geometry}


def collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


# b touches a, c is two metres from b, and d is far away.
MAP = collection(
    *(
        square(zone, west, city="X")
        for zone, west in zip("abcd", (0, 0.01, 0.02002, 1), strict=True)
    )
)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"source,target\na,b\nb,c\n", PATH),
        (b"Borders\n\nTo;From\r\nb;a\r\nc;b\r\n", PATH),
        (b"zone_a,zone_b\na,b\nb,c\n", PATH),
        (b"a b\nb c\n", PATH),
        (b"a,b,1.5\nb,c,2\n", WEIGHTED),
        (b"weight;source;target\n1,5;a;b\n2;b;c\n", WEIGHTED),
        (b",a,b,c\na,0,1.5,0\nb,1.5,0,2\nc,0,2,0\n", WEIGHTED),
        (b"zone,C,B,A\na,,1.5,\nb,2,,\nc,,,\n", WEIGHTED),
        ({"edges": [["a", "b", 1.5], {"source": "b", "target": "c", "weight": 2}]}, WEIGHTED),
        (b'{"edges": [["a", "b"], ["b", "c"]]}', PATH),
        (b"id,lon,lat\na,0,0\nb,0,1\nc,0,1.5\n", {("a", "b"): 1, ("b", "c"): 1, ("a", "c"): 1}),
    ],
)
def test_every_layout_gives_its_edges(source, expected):
    assert edges(Graph.read(source)) == expected


def test_a_first_line_that_may_be_an_edge_is_not_guessed_at(refusal):
    refusal("header_line", Graph.read, b"Bronx,Queens\nSoho,Harlem\n")
    assert len(Graph.read(b"Bronx,Queens\nSoho,Harlem\n", header_line=0).edges) == 2


def test_repeats_are_merged_and_loops_reported():
    graph = Graph.read({"edges": [[1, 2, 3], ["2", "1", 1], [3, 3]], "nodes": ["007"]})
    assert edges(graph) == {("1", "2"): 3}
    report = graph.report
    assert (report["repeated_edges"], report["self_loops"]) == (1, ["3"])
    assert (report["components"], report["color_count"]) == ([2, 1, 1], 2)
    assert report["isolated"] == ["007", "3"]


@pytest.mark.parametrize(
    ("field", "source"),
    [
        ("edges.1", {"edges": [[1, 2], [1]]}),
        ("edges.0", {"edges": [[1, 2, -1]]}),
        ("edges.0", {"edges": [[None, 2]]}),
        ("weight", b"source,target,weight\na,b,\n"),
        ("layout", b",a,b,c\na,0,1,0\nb,1,0,1\n"),
        ("file", b"{}"),
        ("file", collection(square("a", 0) | {"properties": [[None, 1]]})),
        ("file", b"source,weight\na,1\n"),
    ],
)
def test_bad_edges_are_refused(field, source, refusal):
    refusal(field, Graph.read, source)


def test_polygons_are_neighbours_within_a_tolerance_in_metres():
    graph = Graph.read(json.dumps(MAP).encode())
    assert (edges(graph), graph.isolated) == (PATH, ("d",))
    assert [feature["id"] for feature in graph.about["geometry"]["features"]] == list("abcd")
    assert edges(Graph.read(MAP, tolerance=1)) == {("a", "b"): 1}


def test_bridges_are_added_between_known_places(refusal):
    assert not Graph.read(MAP, extra_edges=b"source,target\nc,d\n").isolated
    assert "'e'" in refusal("extra_edges", Graph.read, MAP, extra_edges=[("c", "e")])


def test_a_map_may_go_with_an_edge_list():
    graph = Graph.read([("a", "d")], geometry=MAP, name_property="city")
    assert (edges(graph), graph.about["names"]["a"]) == ({("a", "d"): 1}, "X")


def test_an_id_that_is_not_unique_is_refused_with_those_that_are(refusal):
    assert refusal("id_property", Graph.read, MAP, id_property="city").endswith("unique: 'zone'")


def test_row_numbers_are_not_taken_for_ids(refusal):
    numbered = collection(square(1, 0) | {"id": 0}, square(2, 1) | {"id": 1})
    refusal("id_property", Graph.read, numbered)


def test_points_join_their_nearest_on_the_globe_even_in_one_spot():
    points = b"id,lon,lat\na,179.9,60\nb,-179.9,60\nc,170,60\nd,170,60\n"
    assert edges(Graph.read(points, neighbors=1)) == {("a", "b"): 1, ("c", "d"): 1}


def test_columns_with_other_names_are_chosen_by_fields():
    table = b"km,left,right,flow\n9,a,b,1.5\n8,b,c,2\n"
    assert edges(Graph.read(table, source="left", target="right", weight="flow")) == WEIGHTED


@pytest.mark.parametrize(("header", "nodes"), [("", "012"), ("a,b,c\n", "abc")])
def test_a_matrix_of_three_nodes_is_not_taken_for_weighted_edges(header, nodes):
    graph = Graph.read(f"{header}0,1,0\n1,0,1\n0,1,0\n".encode())
    assert list(graph.triples()) == [(*nodes[:2], 1), (*nodes[1:], 1)]


def test_the_limit_counts_each_pair_once(monkeypatch):
    monkeypatch.setattr("rnmf.reading.graphs.edges.MAX_EDGES", 2)
    assert edges(Graph.read(b"source,target\na,b\nb,a\nb,c\nc,c\n")) == PATH
    with pytest.raises(LimitError, match="too many edges: 3"):
        Graph.read(b"source,target\na,b\nb,c\nc,d\n")
