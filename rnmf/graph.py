"""Undirected, weighted graphs over labelled nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import rustworkx
from scipy import sparse

from rnmf.arrays import Floats, Integers
from rnmf.errors import InputError
from rnmf.labels import Labels, as_label


@dataclass(frozen=True, eq=False)
class Graph:
    """Which regions are neighbours. Build one with `Graph.read` or `Graph.of`."""

    nodes: Labels
    edges: Integers = field(repr=False)
    """Shape (edges, 2): positions in `nodes`, the smaller first, sorted, each pair once."""
    weights: Floats = field(repr=False)
    about: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """JSON-ready facts from reading: the report and the geometry."""

    @classmethod
    def of(cls, edges: "Graph | Iterable[Sequence[Any]]", nodes: Iterable[object] = ()) -> Self:
        """Build a graph from pairs or weighted triples. `nodes` may add some with no edge."""
        if isinstance(edges, cls):
            return edges
        position = {label: at for at, label in enumerate(dict.fromkeys(map(as_label, nodes)))}
        weights: dict[tuple[int, ...], float] = {}
        for edge in edges:
            if isinstance(edge, str) or len(edge) not in (2, 3):
                raise InputError(f"{edge!r} is not a pair or a weighted triple", "graph")
            ends = sorted(position.setdefault(as_label(end), len(position)) for end in edge[:2])
            weight = float(edge[2]) if len(edge) == 3 else 1.0
            if not 0 <= weight < np.inf:
                raise InputError(f"the weight of {edge!r} is not a number from 0 up", "graph")
            if ends[0] != ends[1] and weight > 0:
                weights[tuple(ends)] = weight
        pairs = sorted(weights)
        return cls(
            tuple(position),
            np.array(pairs, dtype=np.int64).reshape(-1, 2),
            np.array([weights[pair] for pair in pairs]),
        )

    def over(self, labels: Labels) -> "Graph":
        """Give the graph among `labels`, in their order. A label it lacks becomes isolated."""
        position = {label: at for at, label in enumerate(labels)}
        moved = np.array([position.get(node, -1) for node in self.nodes], dtype=np.int64)
        edges = np.sort(moved[self.edges], axis=1)
        order = np.lexsort(edges.T[::-1])
        order = order[edges[order, 0] >= 0]
        return Graph(labels, edges[order], self.weights[order], self.about)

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
