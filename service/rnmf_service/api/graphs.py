"""Routes for graphs."""

from typing import Any, Self

from apiflask import APIBlueprint
from flask import Response, jsonify
from pydantic import model_validator

from rnmf.inputs import Graph
from rnmf.reading.graphs.recipe import GRAPH_ROLES, GraphRecipe
from rnmf.views import GraphContent, GraphSummary, GraphView
from rnmf_service.http.collection import add_collection, create_once
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import DryRun, Label, Naming
from rnmf_service.http.parsing import takes
from rnmf_service.http.responses import also_answers
from rnmf_service.http.uploads import Upload
from rnmf_service.store.graphs import load_graph, save_graph, summarise
from rnmf_service.store.tables import Document, StoredGraph

routes = APIBlueprint("graphs", __name__, url_prefix="/v1/graphs")


class GraphForm(Naming, DryRun, GraphRecipe):
    file: Upload
    """An edge list, an adjacency matrix, a table of points, or GeoJSON polygons or points."""
    extra_edges: Upload | None = None
    """An edge list to add, such as bridges."""
    geometry: Upload | None = None
    """A map to go with an edge list."""


class GraphJson(Naming, DryRun, GraphRecipe):
    edges: list[Any] | None = None
    """Pairs of node labels, or triples that end in a weight."""
    nodes: list[Label] | None = None
    """Node labels, which may include some with no edge."""
    geojson: Document | None = None
    """Instead of edges: a FeatureCollection of polygons or points."""
    extra_edges: list[Any] | None = None
    """Edges to add, such as bridges."""
    geometry: Document | None = None
    """A FeatureCollection to go with `edges`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.edges is None and self.nodes is None) == (self.geojson is None):
            raise ValueError("give either edges and nodes, or geojson")
        return self


add_collection(routes, StoredGraph, GraphView)


@routes.post("")
@takes(form=GraphForm, json=GraphJson)
@routes.input(DryRun, location="query", arg_name="query")
@routes.output(GraphView, 201)
@also_answers(200, GraphSummary, "The report of a dry run")
def create(body: GraphForm | GraphJson, query: DryRun) -> StoredGraph | Response:
    """Upload a graph"""
    if body.dry_run or query.dry_run:
        return jsonify(summarise(_read(body)))
    return create_once(StoredGraph, body, lambda filing: save_graph(store(), filing, _read(body)))


@routes.get("/<id>/download")
@routes.output(GraphContent)
def download(id: str) -> Document:
    """Get a graph's nodes, edges and map"""
    graph = load_graph(store(), find_row(StoredGraph, id).id, geometry=True)
    return {
        "nodes": graph.nodes,
        "edges": list(map(list, graph.triples())),
        "geometry": graph.about.get("geometry"),
        "names": graph.about.get("names") or {},
    }


def _read(body: GraphForm | GraphJson) -> Graph:
    given = body.model_fields_set & {*GraphRecipe.model_fields, *GRAPH_ROLES}
    source: Any
    if isinstance(body, GraphForm):
        source = body.file
    else:
        source = body.geojson or {"edges": body.edges or [], "nodes": body.nodes or []}
    return Graph.read(source, **{name: getattr(body, name) for name in given})
