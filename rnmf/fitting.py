"""Fitting a model, in a notebook or as one member of a crew."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rnmf.arrays import Arrays, Integers
from rnmf.costs import region_work
from rnmf.dataset import Dataset
from rnmf.engine.control import Order, Progress, Supervisor
from rnmf.engine.crew import Crew, assign_regions
from rnmf.engine.exchange import Alone, Exchange
from rnmf.engine.outcome import conclude
from rnmf.engine.runs import Runs
from rnmf.engine.search import search
from rnmf.engine.threads import running_threads
from rnmf.graph import Graph
from rnmf.methods.projection import project
from rnmf.model import Model
from rnmf.problem import Problem
from rnmf.resources import usable_cores


def fit(
    data: Any,
    graph: Graph | Iterable[Sequence[Any]] | None = None,
    method: str = "regional",
    *,
    totals: Any = None,
    membership: Any = None,
    validation: Any = None,
    init: Any = None,
    progress: Callable[[Progress], None] | None = None,
    **params: Any,
) -> Model:
    """Factorize each region's matrix into a basis (rows x rank) and weights (rank x columns).

    Args:
        data: A `Dataset`, a 3-D array, a mapping of label to matrix, or one dense or SciPy
            sparse matrix. NaN is a missing cell.
        graph: A `Graph`, or pairs or weighted triples of neighbouring regions.
        method: One of `rnmf.methods.METHODS`.
        totals: Groups x items, for `mixed` and `nmmf`.
        membership: Members x groups, for `mixed` and `nmmf`.
        validation: A second dataset to score the fit on.
        init: An earlier model, or `(bases, weights)`, to start from.
        progress: Called after each iteration.
        **params: The method's parameters, described in `rnmf.params`.
    """
    given = {"totals": totals, "membership": membership, "validation": validation}
    inputs = {role: Dataset.of(matrix) for role, matrix in given.items() if matrix is not None}
    joined = None if graph is None else Graph.of(graph)
    problem = Problem.define(Dataset.of(data), joined, method, params, inputs, init)
    supervisor = _Reporter(progress) if progress else None
    model = solve(problem, threads=problem.params.threads, supervisor=supervisor)
    assert model
    return model


def solve(
    problem: Problem,
    *,
    threads: int | None = None,
    exchange: Exchange | None = None,
    supervisor: Supervisor | None = None,
    checkpoint: Arrays | None = None,
) -> Model | None:
    """Take one member's part in a fit, and give the model on the leader.

    Every member passes the same problem and checkpoint, and reads only its own regions. `threads`
    is the most that this member may use. Raises `Stopped` when the supervisor ends the fit.
    """
    began = time.perf_counter()
    exchange, most = exchange or Alone(), threads or usable_cores()
    owners: Integers = np.zeros(len(problem.data.regions), dtype=np.int64)
    if exchange.size > 1:
        work = region_work(problem.data, problem.largest_rank)
        owners = assign_regions(problem.region_graph, work, exchange.size)
    with running_threads(min(problem.params.threads or most, most)) as pool:
        runs = Runs(problem, Crew(exchange, owners), pool, supervisor or Supervisor(), checkpoint)
        params, metrics = search(problem, runs)
        model = conclude(*runs.fit(params), metrics)
    if model:
        model.metrics = {**model.metrics, "seconds": time.perf_counter() - began}
    return model


def warm_up() -> None:
    """Load every kernel, compiling those not yet cached, so that no job waits for them."""
    holed = np.array([[[1, 1], [1, np.nan]]] * 2)
    for method in ("regional", "regional-classic", "nmf"):
        fit(holed, method=method, rank=1, loss="kl", max_iter=2)
    project(np.ones((2, 1)), holed[0], "kl")


class _Reporter(Supervisor):
    def __init__(self, report: Callable[[Progress], None]) -> None:
        self._report = report

    def review(self, progress: Progress) -> Order:
        self._report(progress)
        return Order.CONTINUE
