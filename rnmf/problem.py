"""A checked request to fit: data, graph, method and settings, joined by label."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rnmf.dataset import Dataset, Tallies
from rnmf.errors import InputError
from rnmf.graph import Graph
from rnmf.labels import Labels, examples
from rnmf.methods import METHODS, method_named
from rnmf.params import EitherLossParams, Loss, Params, RegionalParams

DEFAULT_BETA = 10.0
MOST_UNMATCHED = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    """Defining one reads labels and tallies only, so a service can check a job at submission."""

    method: str
    params: Params
    data: Dataset
    graph: Graph | None
    """Over the data's regions, or its columns for `gnmf`, in the data's order."""
    inputs: Mapping[str, Dataset] = field(default_factory=dict)
    """Further datasets by role: `totals`, `membership` and `validation`."""
    init: Any = None
    """An earlier model, or a pair of bases and weights, to start from."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def define(
        cls,
        data: Dataset,
        graph: Graph | None = None,
        method: str = "regional",
        params: Mapping[str, Any] | None = None,
        inputs: Mapping[str, Dataset] | None = None,
        init: Any = None,
    ) -> Self:
        """Check a request and fill in the defaults that depend on the data."""
        spec = method_named(method)
        settings = _with_defaults(spec.params.parse(params or {}), data)
        warnings: list[str] = []
        if graph is not None:
            if spec.graph_over is None:
                raise InputError(f"{method} takes no graph; leave it out", "graph")
            labels = data.regions if spec.graph_over == "regions" else data.columns[0]
            allow = getattr(settings, "unmatched", None) == "allow"
            warnings += _compare_labels(graph, labels, spec.graph_over, allow)
            graph = graph.over(labels)
        return cls(method, settings, data, graph, dict(inputs or {}), init, tuple(warnings))

    @property
    def largest_crew(self) -> int:
        """The most workers that can share this problem."""
        return len(self.data.regions) if METHODS[self.method].graph_over == "regions" else 1

    def memory_bytes(self, crew_size: int = 1) -> int:
        """Estimate the peak memory of the busiest worker in a crew."""
        return 300 * 2**20 + 8 * self.data.cell_count // crew_size

    def useful_crew(self, threads: int) -> int:
        """Give the crew size past which barriers cost more than further workers save."""
        return int(np.clip(self.data.cell_count // (4_000_000 * threads), 1, self.largest_crew))


def default_loss(tallies: Tallies, cell_count: int) -> Loss:
    observed = cell_count - tallies.missing.sum()
    return "kl" if 2 * tallies.nonzero.sum() < observed else "frobenius"


def _with_defaults(params: Params, data: Dataset) -> Params:
    chosen: dict[str, Any] = {}
    if isinstance(params, EitherLossParams) and params.loss is None:
        chosen["loss"] = default_loss(data.tallies, data.cell_count)
    if isinstance(params, RegionalParams):
        if params.beta is None:
            chosen["beta"] = DEFAULT_BETA if data.shares_columns else 0.0
        elif params.beta != 0 and not data.shares_columns:
            raise InputError("regions have different columns, so beta must be 0", "beta")
    return params.model_copy(update=chosen)


def _compare_labels(graph: Graph, labels: Labels, axis: str, allow: bool) -> list[str]:
    nodes, known = set(graph.nodes), set(labels)
    spare = [node for node in graph.nodes if node not in known]
    lacking = [label for label in labels if label not in nodes]
    if spare and len(lacking) > MOST_UNMATCHED * len(labels) and not allow:
        raise InputError(
            f"the graph's ids and the data's seem to be of different schemes: the graph lacks "
            f"the {axis} {examples(lacking)}, and the data lacks the nodes {examples(spare)}. "
            'Use the same ids in both, or set unmatched to "allow"',
            "graph",
        )
    if not spare:
        return []
    return [f"Graph nodes that the data lacks were left out: {examples(spare, 20)}."]
