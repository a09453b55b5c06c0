"""Saving and loading graphs."""

from collections.abc import Iterator
from typing import cast

from rnmf.core.about import GraphAbout
from rnmf.inputs import Graph
from rnmf_service.store import chunks, resources
from rnmf_service.store.cache import get_or_load
from rnmf_service.store.chunks import Part
from rnmf_service.store.database import Store
from rnmf_service.store.resources import Filing
from rnmf_service.store.tables import Document, StoredGraph


def summarise(graph: Graph) -> Document:
    return {
        "node_count": len(graph.nodes),
        "edge_count": len(graph.edges),
        "color_count": graph.color_count,
        "isolated": list(graph.isolated),
        "report": graph.about.get("report", {}),
    }


def save_graph(store: Store, filing: Filing, graph: Graph) -> StoredGraph:
    return resources.add_with_chunks(store, *encode_graph(filing, graph))


def encode_graph(filing: Filing, graph: Graph) -> tuple[list[StoredGraph], Iterator[chunks.Row]]:
    row = filing.new(StoredGraph, **summarise(graph))
    parts = {
        "graph": Part({"nodes": graph.nodes}, {"edges": graph.edges, "weights": graph.weights}),
        "about": Part(dict(graph.about), {}),
    }
    return [row], chunks.encode(row.id, parts.items())


def load_graph(store: Store, id: str, *, geometry: bool = False) -> Graph:
    """Give a graph whose id has been checked. A fit has no need of its `about`, which is large."""

    def load() -> tuple[Graph, int]:
        with store.read() as session:
            part = chunks.get(session, id, "graph")
            about = chunks.get(session, id, "about") if geometry else Part({}, {})
        graph = Graph(
            tuple(part.header["nodes"]), **part.arrays, about=cast(GraphAbout, about.header)
        )
        return graph, part.memory_bytes() + about.memory_bytes()

    return get_or_load(id, "whole" if geometry else "graph", load)
