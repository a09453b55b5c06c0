"""A checked request to fit: data, graph, method and settings, joined by label."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from rnmf.core.errors import InputError
from rnmf.core.factorization import Factorization
from rnmf.core.graph import GraphRecord
from rnmf.core.labels import Labels, examples
from rnmf.core.loss import Loss
from rnmf.core.spelling import spell_like
from rnmf.evaluation.validation import check_validation
from rnmf.inputs import Dataset, Graph
from rnmf.params import (
    DEFAULT_WEIGHT,
    METHODS,
    EitherLossParams,
    Params,
    RegionalParams,
    method_named,
)
from rnmf.problem import costs, memory, sampling
from rnmf.problem.sides import check_sides
from rnmf.problem.warm_start import WarmStart

MOST_UNMATCHED = 0.1
LARGEST_SEARCHED_RANK = 30
MEAN_RANGES = {"regional-classic": 1e12}
MEAN_RANGE = 1e24
"""How far from 1 the mean non-zero value may be, for float32 to hold the factors."""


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
    init: WarmStart | None = None
    warnings: tuple[str, ...] = ()
    whole_graph: Graph | None = None
    """The graph as it was given. The model keeps it, so that a refit can join new regions."""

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
        """Check a request and fill in the defaults that depend on the data.

        `init` is an earlier model, or a pair of bases and weights, to start from.
        """
        given = method_named(method).params.parse(params or {})
        inputs, warnings = _spelled_like(data, inputs or {})
        if isinstance(init, Factorization):
            earlier_graph, (init, respelled) = init.graph, init.spelled_like(data)
            warnings += respelled
        else:
            earlier_graph = None
        start = None if init is None else WarmStart.of(init, data)
        if graph:
            graph, respelled = _spell_graph(graph, earlier_graph, _graph_labels(data, method))
            warnings += respelled
        joined, unjoined = _join_graph(graph, data, method, given)
        warnings += (
            unjoined + _check_inputs(method, given, data, inputs) + _check_data(method, given, data)
        )
        settings = given.model_copy(update=_defaults(given, data, start))
        _require_new_totals(method, init, inputs)
        warnings += _check_holdout(settings, data, inputs)
        return cls(method, settings, data, joined, inputs, start, tuple(warnings), graph)

    @cached_property
    def region_graph(self) -> Graph:
        """The graph over the regions, with no edge if none was given."""
        return self.graph or Graph.of([], self.data.regions)

    @property
    def largest_rank(self) -> int:
        """The rank, or the largest that "auto" may try."""
        if self.params.rank != "auto":
            return self.params.rank
        widths = self.data.widths
        columns = widths.max() if METHODS[self.method].graph_over == "regions" else widths.sum()
        return int(min(LARGEST_SEARCHED_RANK, len(self.data.rows), columns))

    @property
    def largest_crew(self) -> int:
        """The most workers that can share the data."""
        return len(self.data.regions) if METHODS[self.method].graph_over == "regions" else 1

    @property
    def most_workers(self) -> int:
        """The most that can take part, in the fit or in the search for its settings."""
        searches = bool(sampling.trial_kinds(self.method, self.params))
        return max(self.largest_crew, costs.MOST_SEARCHERS * searches)

    def fits_trials_apart(self, whole: bool) -> bool:
        """Whether each member of a crew fits whole trials, rather than its share of every one."""
        return self.largest_crew == 1 or sampling.is_small_trial(self.data, self.method, whole)

    def memory_bytes(self, crew_size: int = 1) -> int:
        """Give an upper bound on the memory of the busiest worker in a crew."""
        request = self.method, self.params, self.data, self.inputs
        return memory.memory_bytes(*request, self.largest_rank, min(crew_size, self.largest_crew))

    def useful_crew(self, threads: int, servers: int = 1) -> int:
        """Give the crew size past which barriers cost more than further workers save."""
        if self.largest_crew == 1:
            return 1
        rank = self.largest_rank if self.params.rank != "auto" else self.largest_rank // 3 + 1
        return costs.useful_crew(self.data, self.region_graph, rank, self._loss, threads, servers)

    def useful_searchers(self, threads: int) -> int:
        """Give the number of workers worth gathering to run the search's trials side by side."""
        kinds = sampling.trial_kinds(self.method, self.params)
        shares = [
            sampling.trial_share(self.data, self.method, whole)
            for whole in kinds
            if self.fits_trials_apart(whole) and "auto" in self.params.model_dump().values()
        ]
        seconds = costs.trial_seconds(self.data, max(shares, default=0), self._loss, threads)
        return costs.USEFUL_SEARCHERS if seconds > costs.SHORTEST_SHARED_TRIAL else 1

    @property
    def _loss(self) -> Loss:
        return Loss.named(getattr(self.params, "loss", None) or "frobenius")


def _defaults(params: Params, data: Dataset, start: WarmStart | None) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    if params.holdout and data.timelines and "kind" not in params.holdout.model_fields_set:
        chosen["holdout"] = params.holdout.model_copy(update={"kind": "latest"})
    if start:
        if params.rank not in ("auto", start.rank):
            raise InputError(f"init has rank {start.rank}, not {params.rank}", "rank")
        chosen["rank"] = start.rank
    # The tallies count held-out cells too, so with a hold-out the loss is chosen after it.
    if isinstance(params, EitherLossParams) and params.loss is None and not params.holdout:
        observed = data.cell_count - data.tallies.missing.sum()
        chosen["loss"] = Loss.default_for(data.tallies.nonzero.sum(), observed).label
    if isinstance(params, RegionalParams):
        if not data.shares_columns:
            if params.beta not in (None, 0, "auto"):
                raise InputError("regions have different columns, so beta must be 0", "beta")
            chosen["beta"] = 0.0
        elif params.beta is None and (len(data.regions) == 1 or start or params.rank != "auto"):
            chosen["beta"] = DEFAULT_WEIGHT
        if len(data.regions) == 1:
            automatic = [name for name in ("alpha", "beta") if getattr(params, name) == "auto"]
            chosen |= dict.fromkeys(automatic, 0.0)
    return chosen


def _graph_labels(data: Dataset, method: str) -> Labels:
    return data.columns[0] if METHODS[method].graph_over == "columns" else data.regions


def _spelled_like(
    data: Dataset, inputs: Mapping[str, Dataset]
) -> tuple[dict[str, Dataset], list[str]]:
    """Give the further datasets the data's spellings, and the membership the totals' too."""
    rows, columns = data.rows, data.axis("columns")
    known = {
        "totals": {"columns": columns},
        "membership": {
            "rows": rows,
            "columns": inputs["totals"].rows if "totals" in inputs else (),
        },
        "validation": {"regions": data.regions, "rows": rows, "columns": columns},
    }
    spelled, warnings = {}, []
    for role, given in inputs.items():
        spelled[role], respelled = given.spelled_like(f"Labels in {role}", **known.get(role, {}))
        warnings += respelled
    return spelled, warnings


def _spell_graph(
    graph: Graph, earlier: GraphRecord | None, labels: Labels
) -> tuple[Graph, list[str]]:
    """Give the graph the data's spellings.

    The ids of an `earlier` model's graph are known to fit, so labels that it lacks are added to it.
    """
    proven = earlier and set(spell_like(graph.nodes, earlier.nodes)) <= set(earlier.nodes)
    graph, warnings = graph.spelled_like(labels)
    return graph.over(tuple(dict.fromkeys((*graph.nodes, *labels)))) if proven else graph, warnings


def _join_graph(
    graph: Graph | None, data: Dataset, method: str, params: Params
) -> tuple[Graph | None, list[str]]:
    axis = METHODS[method].graph_over
    if graph is None:
        if axis == "columns":
            raise InputError(f'{method} needs a graph over the columns; or use "nmf"', "graph")
        if method == "regional" and len(data.regions) > 1:
            return None, ["With no graph, regions borrow from the whole city, not from neighbours."]
        chosen = params.model_dump(exclude_defaults=True)
        coupling = len(data.regions) > 1 or chosen.get("alpha") or chosen.get("beta")
        warning = "With no graph, each region is fitted on its own: alpha and beta do nothing."
        return None, [warning] if axis and coupling else []
    if axis is None:
        raise InputError(f"{method} takes no graph; leave it out", "graph")
    labels = _graph_labels(data, method)
    allow = getattr(params, "unmatched", None) == "allow"
    return graph.over(labels), _compare_labels(graph, labels, axis, allow)


def _compare_labels(graph: Graph, labels: Labels, axis: str, allow: bool) -> list[str]:
    nodes, known = set(graph.nodes), set(labels)
    spare = [node for node in graph.nodes if node not in known]
    lacking = [label for label in labels if label not in nodes]
    if not spare:
        return []
    if lacking == list(labels) == ["0"] and not allow:
        message = "the data is one matrix, so no graph can join its regions"
        raise InputError(f"{message}; give the column that names them as region", "graph")
    if len(lacking) > MOST_UNMATCHED * len(labels) and not allow:
        raise InputError(
            f"the graph's ids and the data's seem to be of different schemes: the graph lacks "
            f"the {axis} {examples(lacking)}, and the data lacks the nodes {examples(spare)}. "
            'Use the same ids in both, or set unmatched to "allow"',
            "graph",
        )
    return [f"Graph nodes that the data lacks were left out: {examples(spare, 20)}."]


def _check_inputs(
    method: str, params: Params, data: Dataset, inputs: Mapping[str, Dataset]
) -> list[str]:
    for role in inputs.keys() - {"validation", *METHODS[method].inputs}:
        raise InputError(f'{method} takes no {role}; leave it out, or use method "mixed"', role)
    if params.stability and params.rank == "auto" and METHODS[method].chooses_rank:
        raise InputError(f"{method} rates its components only at a given rank", "stability")
    if getattr(params, "totals_include_members", False) and not {"totals", "membership"} <= set(
        inputs
    ):
        message = "subtracting the members' purchases takes both totals and membership"
        raise InputError(message, "totals_include_members")
    for weight, role in (("alpha", "totals"), ("beta", "membership")):
        if method == "nmmf" and role not in inputs and getattr(params, weight) != 1:
            raise InputError(f"{weight} is the weight of {role}, which was not given", weight)
    warnings = check_sides(method, data, inputs) if METHODS[method].inputs else []
    if "validation" in inputs:
        warnings += check_validation(data, inputs["validation"])
    return warnings


def _require_new_totals(method: str, init: Any, inputs: Mapping[str, Dataset]) -> None:
    """A refit that forgot them would quietly lose what the anonymous lines tell."""
    groups = init.factors.get("groups") if isinstance(init, Factorization) else None
    if method == "mixed" and groups and groups.values.any() and "totals" not in inputs:
        message = "the earlier model was fitted with totals; give new ones, or start a new fit"
        raise InputError(message, "totals")


def _check_holdout(params: Params, data: Dataset, inputs: Mapping[str, Dataset]) -> list[str]:
    kind = params.holdout and params.holdout.kind
    if kind == "latest" and not data.timelines:
        message = '"latest" needs the lines\' dates: read them with time, as well as row and column'
        raise InputError(message, "holdout.kind")
    if kind == "nonzero" and data.timelines:
        return ['A "nonzero" holdout overstates how good offers are. With dates, use "latest".']
    if kind == "latest" and (totals := inputs.get("totals")):
        undated = not totals.timelines or getattr(params, "totals_include_members", False)
        if totals.total and undated:
            return ["The totals cannot be cut by date, so the fit saw the held-out period's."]
    return []


def _check_data(method: str, params: Params, data: Dataset) -> list[str]:
    if METHODS[method].same_columns and not data.shares_columns:
        raise InputError(f"{method} needs every region to have the same columns", "dataset")
    tallies, limit = data.tallies, MEAN_RANGES.get(method, MEAN_RANGE)
    unseen = np.flatnonzero(tallies.missing == len(data.rows) * data.widths)
    if len(unseen) == len(data.regions):
        raise InputError("every cell is missing, so there is nothing to fit", "dataset")
    mean = tallies.total.sum() / tallies.nonzero.sum() if tallies.nonzero.any() else 1
    if not 1 / limit < mean < limit:
        raise InputError(
            f"the values average {mean:.3g}, and {method} works from {1 / limit:g} to {limit:g}: "
            "give them in other units",
            "dataset",
        )
    warnings = []
    if len(unseen):
        names = examples([data.regions[at] for at in unseen])
        warnings.append(
            f"These regions have no observed cell, so nothing is known of them: {names}."
        )
    side = min(len(data.rows), int(data.widths.sum()))
    if params.rank != "auto" and params.rank > side and method != "ntf":
        warnings.append(
            f"Rank {params.rank} is above the data's smaller side, {side}: it can fit noise."
        )
    return warnings
