"""Undirected, weighted graphs over labelled nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import rustworkx
from scipy import sparse

from rnmf.core.about import GraphAbout
from rnmf.core.arrays import Floats, Integers
from rnmf.core.errors import InputError
from rnmf.core.labels import Labels, as_label
from rnmf.core.positions import locate
from rnmf.core.records import promote
from rnmf.core.spelling import describe_matches, match_spellings, respell


class EdgeList(NamedTuple):
    """Edges as a source lists them, with any repeats and loops."""

    nodes: Labels
    ends: Integers
    """Shape (edges, 2): positions in `nodes`."""
    weights: Floats

    @classmethod
    def of(cls, edges: Iterable[tuple[str, str, float]], nodes: Iterable[str] = ()) -> "EdgeList":
        position = {label: at for at, label in enumerate(dict.fromkeys(nodes))}
        ends: list[int] = []
        weights = []
        for a, b, weight in edges:
            ends += position.setdefault(a, len(position)), position.setdefault(b, len(position))
            weights.append(weight)
        return cls(tuple(position), np.array(ends, np.int64).reshape(-1, 2), np.array(weights))

    def plus(self, other: "EdgeList") -> "EdgeList":
        nodes = tuple(dict.fromkeys((*self.nodes, *other.nodes)))
        ends = np.vstack([self.ends, locate(other.nodes, nodes)[other.ends]])
        return EdgeList(nodes, ends, np.concatenate([self.weights, other.weights]))


@dataclass(frozen=True, eq=False)
class GraphRecord:
    """Which regions are neighbours. The public `Graph` adds reading."""

    nodes: Labels
    edges: Integers = field(repr=False)
    """Shape (edges, 2): positions in `nodes`, the smaller first, sorted, each pair once."""
    weights: Floats = field(repr=False)
    about: GraphAbout = field(default_factory=GraphAbout, repr=False)
    """JSON-ready facts from reading: the report and the geometry."""

    @classmethod
    def of(
        cls, edges: "GraphRecord | Iterable[Sequence[Any]]", nodes: Iterable[object] = ()
    ) -> Self:
        """Build a graph from pairs or weighted triples. `nodes` may add some with no edge.

        A repeated pair keeps its largest weight. Loops and edges of weight 0 are left out.
        A square array, dense or sparse, is the matrix of weights between nodes 0, 1, ...
        """
        if isinstance(edges, GraphRecord):
            return promote(edges, cls)
        # Iterating over a dict would drop its weights, and over a frame give its column names.
        unlisted = isinstance(edges, str | bytes | dict) or hasattr(edges, "columns")
        if unlisted or not isinstance(edges, Iterable):
            message = "give pairs or triples, or read a file or a frame with Graph.read"
            raise InputError(message, "graph")
        if _is_adjacency(edges):
            cells = sparse.coo_array(edges)
            nodes = (*range(cells.shape[0]), *nodes)
            edges = zip(cells.row.tolist(), cells.col.tolist(), cells.data.tolist(), strict=True)
        return cls.merge(EdgeList.of(map(as_edge, edges), map(as_label, nodes)))

    @classmethod
    def merge(cls, listed: EdgeList) -> Self:
        """Keep each pair once, with its largest weight, and no loop or edge of weight 0."""
        ends, count = np.sort(listed.ends, axis=1), max(len(listed.nodes), 1)
        proper = (ends[:, 0] != ends[:, 1]) & (listed.weights > 0)
        pairs, at = np.unique(ends[proper] @ np.array([count, 1]), return_inverse=True)
        weights = np.zeros(len(pairs))
        np.maximum.at(weights, at, listed.weights[proper])
        return cls(listed.nodes, np.column_stack(np.divmod(pairs, count)), weights)

    @property
    def report(self) -> Mapping[str, Any]:
        """Components, isolated nodes, colours, and what was merged or left out in reading."""
        return dict(self.about.get("report", {}))

    @cached_property
    def geometries(self) -> Mapping[str, Any]:
        """The GeoJSON geometry of each node that the map has."""
        features = (self.about.get("geometry") or {}).get("features", [])
        return {feature["id"]: feature["geometry"] for feature in features}

    def triples(self) -> list[tuple[str, str, float]]:
        """Give each edge's two labels and its weight."""
        weighted = zip(self.edges.tolist(), self.weights.tolist(), strict=True)
        return [(self.nodes[a], self.nodes[b], weight) for (a, b), weight in weighted]

    def over(self, labels: Labels) -> Self:
        """Give the graph among `labels`, in their order. A label it lacks becomes isolated."""
        moved = locate(self.nodes, labels)
        edges = np.sort(moved[self.edges], axis=1)
        order = np.lexsort(edges.T[::-1])
        order = order[edges[order, 0] >= 0]
        return replace(self, nodes=labels, edges=edges[order], weights=self.weights[order])

    def spelled_like(self, labels: Labels) -> tuple[Self, list[str]]:
        """Take on the data's spellings, in the map too, and give the warning that says so."""
        about = self.about.copy()
        places = about.get("geometry", {}).get("features", [])
        matches = match_spellings(self.nodes, labels)
        on_map = match_spellings(
            [*(place["id"] for place in places), *about.get("names", ())], labels
        )
        if not (matches or on_map):
            return self, []
        if places:
            moved = [place | {"id": on_map.get(place["id"], place["id"])} for place in places]
            about["geometry"] = about["geometry"] | {"features": moved}
        if "names" in about:
            about["names"] = {on_map.get(id, id): name for id, name in about["names"].items()}
        graph = replace(self, nodes=respell(self.nodes, matches), about=about)
        return graph, describe_matches(matches, "Graph nodes")

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """The symmetric matrix of weights."""
        ends = (self.edges.ravel(), self.edges[:, ::-1].ravel())
        return sparse.csr_array((np.repeat(self.weights, 2), ends), shape=(len(self.nodes),) * 2)

    @cached_property
    def colors(self) -> Integers:
        """Each node's Welsh-Powell colour: greedy by falling degree, ties in node order."""
        graph = rustworkx.PyGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from_no_data([(a, b) for a, b in self.edges.tolist()])
        colors = dict(rustworkx.graph_greedy_color(graph))
        return np.array([colors[node] for node in range(len(self.nodes))], dtype=np.int64)

    @property
    def color_count(self) -> int:
        return int(self.colors.max(initial=-1)) + 1

    @property
    def isolated(self) -> Labels:
        """The nodes with no edge."""
        degrees = np.bincount(self.edges.ravel(), minlength=len(self.nodes))
        return tuple(self.nodes[at] for at in np.flatnonzero(degrees == 0))


def _is_adjacency(edges: Any) -> bool:
    if not (isinstance(edges, np.ndarray) or sparse.issparse(edges)):
        return False
    if edges.ndim != 2 or edges.shape[0] != edges.shape[1] or edges.dtype.kind not in "biuf":
        return False
    # Two pairs or three triples are square too, but then not symmetric.
    return sparse.issparse(edges) or len(edges) > 3 or np.array_equal(edges, edges.T)


def as_edge(edge: Sequence[Any], field: str = "graph") -> tuple[str, str, float]:
    """Check a pair or a weighted triple."""
    try:
        a, b, weight = (*edge, 1.0) if len(edge) == 2 else edge
        if not isinstance(edge, str) and 0 <= float(weight) < np.inf:
            return as_label(a), as_label(b), float(weight)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{edge!r:.80} is not a pair, or a triple with a weight from 0 up", field)
