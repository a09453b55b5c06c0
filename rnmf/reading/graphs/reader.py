"""Read an edge list, an adjacency matrix, polygons or points into a graph."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rnmf.core.about import GraphAbout
from rnmf.core.errors import InputError
from rnmf.core.frames import is_frame
from rnmf.core.graph import EdgeList, GraphRecord, as_edge
from rnmf.core.labels import Labels, as_label, examples
from rnmf.core.spelling import describe_matches, match_spellings, respell
from rnmf.reading.datasets.matrices import from_npz
from rnmf.reading.files.sources import File, is_file, opened
from rnmf.reading.files.tables import Table, loaded
from rnmf.reading.graphs.edges import SOURCES, TARGETS, check_pair_count, read_edges
from rnmf.reading.graphs.gis_files import from_geopackage, from_shapefile, from_topojson
from rnmf.reading.graphs.maps import (
    LATITUDES,
    LONGITUDES,
    from_geodataframe,
    from_geojson,
    from_table,
    geoparquet_crs,
)
from rnmf.reading.graphs.places import Features, Places, build_places
from rnmf.reading.graphs.recipe import GraphRecipe
from rnmf.reading.graphs.spatial_weights import read_spatial_weights
from rnmf.reading.limits import MAX_EDGES, MAX_LABELS, check_limit
from rnmf.reading.notes import Notes
from rnmf.reading.values.labels import warn_of_spellings

VERSION = 1

_HEADER_NAMES = (*SOURCES, *TARGETS, "weight", *LONGITUDES, *LATITUDES)

Found = tuple[str, EdgeList] | Features
"""Edges, after the name of their layout, or else a map."""


def read_graph(
    source: Any, /, extra_edges: Any = None, geometry: Any = None, **fields: Any
) -> GraphRecord:
    recipe = GraphRecipe.parse({name: one for name, one in fields.items() if one is not None})
    notes, places = Notes(), None
    found = _read(source, recipe, notes)
    if isinstance(found, Features):
        places = build_places(found, recipe, notes)
        pairs = places.neighbors(recipe, notes)
        found = places.layout, EdgeList(places.ids, pairs, np.ones(len(pairs)))
    layout, listed = found
    if geometry is not None:
        places = _read_map(geometry, listed.nodes, recipe, notes)
        listed = listed.plus(EdgeList.of([], places.ids))
    if extra_edges is not None:
        extra = _read_extra_edges(extra_edges, listed.nodes, recipe, notes)
        if places and (unknown := sorted(set(extra.nodes) - set(listed.nodes))):
            message = f"extra_edges names places that the map lacks: {examples(unknown)}"
            raise InputError(message, "extra_edges")
        listed = listed.plus(extra)
    if not listed.nodes:
        raise InputError("the graph has no nodes", "edges" if isinstance(source, dict) else "file")
    check_limit(len(listed.nodes), MAX_LABELS, "nodes")
    graph = GraphRecord.merge(listed)
    check_limit(len(graph.edges), MAX_EDGES, "edges")
    about: GraphAbout = {"version": VERSION, "report": _report(graph, listed, layout, notes)}
    return replace(graph, about=about | (places.facts() if places else {}))


def read_features(source: Any, recipe: GraphRecipe) -> Features | None:
    """Give a map as its file holds it, or None if the file lists edges."""
    found = _read(source, recipe, Notes())
    return found if isinstance(found, Features) else None


def _read_map(source: Any, nodes: Labels, recipe: GraphRecipe, notes: Notes) -> Places:
    shown = {"encoding", "id_property", "name_property", "layer"}
    recipe = GraphRecipe.parse(recipe.model_dump(include=shown, exclude_unset=True))
    if not isinstance(features := _read(source, recipe, notes), Features):
        raise InputError("geometry must be a map or a table of points", "geometry")
    places = build_places(features, recipe, notes)
    ids = _spell_like(places.ids, nodes, "The map's ids", notes)
    if nodes and not set(nodes) & set(ids):
        message = f"the map has none of the nodes: its ids are {examples(ids)}"
        raise InputError(f"{message}. Give the id_property that holds them", "id_property")
    spelled = dict(zip(places.ids, ids, strict=True))
    return replace(places, ids=ids, names={spelled[id]: name for id, name in places.names.items()})


def _read_extra_edges(source: Any, nodes: Labels, recipe: GraphRecipe, notes: Notes) -> EdgeList:
    found = _read(source, GraphRecipe(encoding=recipe.encoding), notes, extra=True)
    if isinstance(found, Features):
        raise InputError("extra_edges must be a list of edges", "extra_edges")
    return found[1]._replace(nodes=_spell_like(found[1].nodes, nodes, "Extra edges", notes))


def _spell_like(labels: Labels, known: Labels, what: str, notes: Notes) -> Labels:
    matches = match_spellings(labels, known)
    for warning in describe_matches(matches, what):
        notes.warn(warning)
    return respell(labels, matches)


def _read(source: Any, recipe: GraphRecipe, notes: Notes, extra: bool = False) -> Found:
    if isinstance(source, list | tuple):
        return "edges", _from_json({"edges": source})
    if is_frame(source) and hasattr(type(source), "to_wkb"):
        lists_edges = recipe.source or any(
            str(title).lower() in SOURCES for title in source.columns
        )
        if not lists_edges:
            return from_geodataframe(source, notes)
    if not is_file(source):
        return _read_content(source, recipe, notes, extra)
    with opened(source, recipe.encoding) as file:
        if file.kind == "npz":
            return "adjacency", _from_arrays(file)
        if file.kind == "zip":
            return from_shapefile(file, recipe)
        if file.kind == "gpkg":
            return from_geopackage(file, recipe)
        if file.kind == "text" and (edges := read_spatial_weights(file, recipe, notes)):
            return "edges", edges
        found = _read_content(file, recipe, notes, extra)
        if file.kind == "parquet" and isinstance(found, Features):
            return found._replace(crs=geoparquet_crs(file))
        return found


def _read_content(source: Any, recipe: GraphRecipe, notes: Notes, extra: bool) -> Found:
    """Read a table or a JSON document."""
    named = [name for name in (recipe.source, recipe.target, recipe.id_property) if name]
    with loaded(source, [*named, *_HEADER_NAMES], recipe) as content:
        if isinstance(content, Table):
            return from_table(content, recipe, notes) or read_edges(content, recipe, notes, extra)
        assert isinstance(content, Mapping)
        if content.get("type") == "Topology":
            return from_topojson(content, recipe)
        if "type" in content:
            return from_geojson(content, notes)
        return "edges", _from_json(
            {"edges": content["matrices"]} if "matrices" in content else content
        )


def _from_json(document: Mapping[str, Any]) -> EdgeList:
    if unknown := [name for name in document if name not in ("edges", "nodes")]:
        message = f'a JSON graph has "edges" and "nodes", not {examples(unknown)}'
        raise InputError(message, unknown[0])
    listed, nodes = (document.get(name) or [] for name in ("edges", "nodes"))
    if not isinstance(listed, list | tuple):
        raise InputError("edges must be a list of pairs or weighted triples", "edges")
    if not isinstance(nodes, list | tuple) or not all(map(_is_id, nodes)):
        raise InputError("nodes must be a list of ids", "nodes")
    with suppress(LookupError, TypeError):  # What is no pair is named below.
        check_pair_count(listed)
    edges = []
    for at, edge in enumerate(listed):
        if isinstance(edge, Mapping) and set(edge) <= {"source", "target", "weight"}:
            edge = (edge.get("source"), edge.get("target"), edge.get("weight", 1))
        if not isinstance(edge, list | tuple) or not all(map(_is_id, edge[:2])):
            raise InputError(f"{edge!r:.80} is not a pair of ids", f"edges.{at}")
        edges.append(as_edge(edge, f"edges.{at}"))
    return EdgeList.of(edges, map(as_label, nodes))


def _is_id(value: object) -> bool:
    plain = isinstance(value, str | int | float | np.number) and not isinstance(value, bool)
    return plain and value != ""


def _from_arrays(file: File) -> EdgeList:
    data = from_npz(file, "zero")
    if len(data.regions) > 1 or len(data.rows) != len(data.columns[0]):
        raise InputError(f"{file.name} must hold one square adjacency matrix", "file")
    if data.missing_cells:
        raise InputError(f"{file.name} has weights that are not numbers", "file")
    check_limit(int(data.tallies.nonzero[0]), 2 * MAX_EDGES, "edges")
    cells = sparse.coo_array(data.matrices[0])
    ends = np.column_stack(cells.coords).astype(np.int64)
    return EdgeList(data.rows, ends, cells.data.astype(np.float64))


def _report(graph: GraphRecord, listed: EdgeList, layout: str, notes: Notes) -> dict[str, Any]:
    ends = np.sort(listed.ends, axis=1)
    lines = pl.DataFrame({"a": ends[:, 0], "b": ends[:, 1], "weight": listed.weights})
    loops = [graph.nodes[at] for at in lines.filter(a=pl.col("b"))["a"].unique(maintain_order=True)]
    proper = lines.filter(pl.col("a") != pl.col("b"), pl.col("weight") > 0)
    if loops:
        notes.warn(f"Edges from a node to itself were left out: {examples(loops)}.")
    if weightless := np.count_nonzero(listed.weights == 0):
        notes.warn(f"{weightless:,} edges of weight 0 were left out.")
    if differing := proper.n_unique() - len(graph.edges):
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
