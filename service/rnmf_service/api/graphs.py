"""Routes for graphs."""

from apiflask import APIBlueprint
from flask import Response, jsonify

from rnmf.views import GraphContent, GraphSummary, GraphView
from rnmf_service.http.collection import add_collection, create_once
from rnmf_service.http.context import find_row, store
from rnmf_service.http.fields import DryRun
from rnmf_service.http.intake import GraphForm, GraphJson, add_graph, preview_graph
from rnmf_service.http.parsing import takes
from rnmf_service.http.responses import also_answers
from rnmf_service.store.graphs import load_graph
from rnmf_service.store.tables import Document, StoredGraph

routes = APIBlueprint("graphs", __name__, url_prefix="/v1/graphs")


add_collection(routes, StoredGraph, GraphView)


@routes.post("")
@takes(form=GraphForm, json=GraphJson)
@routes.input(DryRun, location="query", arg_name="query")
@routes.output(GraphView, 201)
@also_answers(200, GraphSummary, "The report of a dry run")
def create(body: GraphForm | GraphJson, query: DryRun) -> StoredGraph | Response:
    """Upload a graph"""
    if body.dry_run or query.dry_run:
        return jsonify(preview_graph(body))
    return create_once(StoredGraph, body, lambda filing: add_graph(body, filing))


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
