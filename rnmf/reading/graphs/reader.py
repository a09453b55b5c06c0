"""Read an edge list, an adjacency matrix, polygons or points into a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rnmf.core.about import GraphAbout
from rnmf.core.errors import InputError
from rnmf.core.graph import GraphRecord, as_edge
from rnmf.core.labels import as_label, examples
from rnmf.reading.datasets.matrices import from_npz
from rnmf.reading.files.sources import File
from rnmf.reading.files.tables import Table, loaded
from rnmf.reading.graphs.edges import SOURCES, TARGETS, read_edges
from rnmf.reading.graphs.geometry import LATITUDES, LONGITUDES, Places, from_geojson, from_points
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.limits import MAX_EDGES, MAX_LABELS, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import warn_of_spellings

VERSION = 1

_HEADER_NAMES = (*SOURCES, *TARGETS, "weight", *LONGITUDES, *LATITUDES)


@dataclass
class _Found:
    layout: str
    edges: list[tuple[str, str, float]] = field(default_factory=list)
    nodes: Sequence[str] = ()
    places: Places | None = None


def read_graph(
    source: Any, /, extra_edges: Any = None, geometry: Any = None, **fields: Any
) -> GraphRecord:
    recipe = GraphRecipe.parse({name: one for name, one in fields.items() if one is not None})
    notes = Notes()
    found = _read(source, recipe, notes)
    edges, nodes, places = found.edges, list(found.nodes), found.places
    if places:
        edges = [(nodes[a], nodes[b], 1.0) for a, b in places.neighbours(recipe).tolist()]
    if geometry is not None:
        shown = recipe.model_dump(include={"encoding", "id_property", "name_property"})
        places = _read(geometry, GraphRecipe.parse(shown), notes).places
        if not places:
            raise InputError("geometry must be GeoJSON or a table of points", "geometry")
        if nodes and not set(nodes) & set(places.ids):
            message = f"the map has none of the nodes: its ids are {examples(places.ids)}"
            raise InputError(f"{message}. Give the id_property that holds them", "id_property")
        nodes += places.ids
    if extra_edges is not None:
        extra = _read(extra_edges, GraphRecipe(encoding=recipe.encoding), notes)
        if extra.places:
            raise InputError("extra_edges must be a list of edges", "extra_edges")
        if places and (unknown := sorted(set(extra.nodes) - set(nodes))):
            message = f"extra_edges names places that the map lacks: {examples(unknown)}"
            raise InputError(message, "extra_edges")
        edges = edges + extra.edges
        nodes += extra.nodes
    graph = GraphRecord.of(edges, nodes)
    if not graph.nodes:
        raise InputError("the graph has no nodes", "edges" if isinstance(source, dict) else "file")
    check_limit(len(graph.nodes), MAX_LABELS, "nodes")
    check_limit(len(graph.edges), MAX_EDGES, "edges")
    about: GraphAbout = {"version": VERSION, "report": _report(graph, edges, found.layout, notes)}
    return replace(graph, about=about | (places.facts() if places else {}))


def _read(source: Any, recipe: GraphRecipe, notes: Notes) -> _Found:
    if isinstance(source, list | tuple):
        return _from_json({"edges": source})
    named = [name for name in (recipe.source, recipe.target, recipe.id_property) if name]
    with loaded(source, [*named, *_HEADER_NAMES], recipe) as content:
        if isinstance(content, File):
            return _from_arrays(content)
        if isinstance(content, Table):
            if not _holds_points(content, recipe):
                layout, (edges, nodes) = read_edges(content, recipe, notes)
                return _Found(layout, list(map(as_edge, edges)), nodes)
            places = from_points(content, recipe, notes)
        elif "type" in content:
            places = from_geojson(content, recipe, notes)
        else:
            return _from_json({"edges": content["matrices"]} if "matrices" in content else content)
    return _Found(places.layout, nodes=places.ids, places=places)


def _holds_points(table: Table, recipe: GraphRecipe) -> bool:
    if recipe.layout or recipe.source or any(map(table.has, SOURCES)):
        return recipe.layout == "points"
    # An adjacency matrix or a first edge may also have nodes called x and y.
    planar = recipe.id_property is not None and table.has("x") and table.has("y")
    return planar or (any(map(table.has, LONGITUDES)) and any(map(table.has, LATITUDES)))


def _from_json(document: Mapping[str, Any]) -> _Found:
    if unknown := [name for name in document if name not in ("edges", "nodes")]:
        message = f'a JSON graph has "edges" and "nodes", not {examples(unknown)}'
        raise InputError(message, unknown[0])
    listed, nodes = (document.get(name) or [] for name in ("edges", "nodes"))
    if not isinstance(listed, list | tuple):
        raise InputError("edges must be a list of pairs or weighted triples", "edges")
    if not isinstance(nodes, list | tuple) or not all(map(_is_id, nodes)):
        raise InputError("nodes must be a list of ids", "nodes")
    check_limit(len(listed), 2 * MAX_EDGES, "edges", "edges")
    edges = []
    for at, edge in enumerate(listed):
        if isinstance(edge, Mapping) and set(edge) <= {"source", "target", "weight"}:
            edge = (edge.get("source"), edge.get("target"), edge.get("weight", 1))
        if not isinstance(edge, list | tuple) or not all(map(_is_id, edge[:2])):
            raise InputError(f"{edge!r:.80} is not a pair of ids", f"edges.{at}")
        edges.append(as_edge(edge, f"edges.{at}"))
    ends = [end for edge in edges for end in edge[:2]]
    return _Found("edges", edges, [*map(as_label, nodes), *ends])


def _is_id(value: object) -> bool:
    plain = isinstance(value, str | int | float | np.number) and not isinstance(value, bool)
    return plain and value != ""


def _from_arrays(file: File) -> _Found:
    data = from_npz(file, "zero")
    if len(data.regions) > 1 or len(data.rows) != len(data.columns[0]):
        raise InputError(f"{file.name} must hold one square adjacency matrix", "file")
    check_limit(int(data.tallies.nonzero[0]), 2 * MAX_EDGES, "edges")
    cells, nodes = sparse.coo_array(data.matrices[0]), data.rows
    triples = zip(cells.row, cells.col, cells.data, strict=True)
    return _Found("adjacency", [as_edge((nodes[a], nodes[b], w)) for a, b, w in triples], nodes)


def _report(
    graph: GraphRecord, listed: Sequence[tuple[str, str, float]], layout: str, notes: Notes
) -> dict[str, Any]:
    loops = list(dict.fromkeys(a for a, b, _ in listed if a == b))
    proper = [(min(a, b), max(a, b), weight) for a, b, weight in listed if a != b and weight]
    if loops:
        notes.warn(f"Edges from a node to itself were left out: {examples(loops)}.")
    if weightless := sum(not weight for _, _, weight in listed):
        notes.warn(f"{weightless:,} edges of weight 0 were left out.")
    if differing := len(set(proper)) - len(graph.edges):
        notes.warn(f"{differing:,} repeated edges differ in weight; each pair keeps its largest.")
    warn_of_spellings(graph.nodes, "node", notes)
    for entry in notes.left_out.values():
        notes.warn(f"{entry['lines']:,} lines were left out for {entry['reason']}.")
    _, component = connected_components(graph.adjacency, directed=False)
    return {
        "layout": layout,
        "components": sorted(np.bincount(component).tolist(), reverse=True),
        "isolated": list(graph.isolated),
        "color_count": graph.color_count,
        "repeated_edges": 0 if layout == "adjacency" else len(proper) - len(graph.edges),
        "self_loops": loops,
        "inferred": notes.inferred,
        "warnings": notes.warnings,
    }
