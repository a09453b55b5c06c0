"""Fitting a model, in a notebook or as one member of a crew."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Arrays
from rnmf.core.factorization import Factorization
from rnmf.core.machine import usable_cores
from rnmf.engine.control import Progress, Reporter, Supervisor
from rnmf.engine.crew import Crew
from rnmf.engine.exchange import Alone, Exchange
from rnmf.engine.packing import FEWEST_COMPRESSED_CELLS
from rnmf.engine.shares import form_crew
from rnmf.engine.threads import running_threads
from rnmf.fitting.outcome import build_model
from rnmf.fitting.runs import Runs
from rnmf.fitting.search import search
from rnmf.inputs import as_inputs
from rnmf.kernels import ahead, projection
from rnmf.params import SIDE_INPUTS
from rnmf.problem.costs import region_work
from rnmf.problem.definition import Problem


def solve_alone(
    data: Any,
    graph: Any,
    method: str,
    *,
    init: Any = None,
    progress: Callable[[Progress], None] | None = None,
    **params: Any,
) -> Factorization:
    """Check and solve, in this process, a request in the terms of `rnmf.fit`."""
    further = {role: params.pop(role, None) for role in (*SIDE_INPUTS, "validation")}
    data, graph, inputs = as_inputs(data, graph, further)
    problem = Problem.define(data, graph, method, params, inputs, init)
    supervisor = Reporter(progress) if progress else None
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
) -> Factorization | None:
    """Take one member's part in a fit, and give a model with its own regions' factors.

    The leader's also has all that belongs to no one region, so a lone member's is the whole model.
    Where the data cannot be divided, helpers only run trials of the search, and give None.

    Every member passes the same problem and checkpoint, and reads only its own regions and those
    of its trials. `threads` is the most that this member may use. Raises `Stopped` when the
    supervisor ends the fit.
    """
    began = time.perf_counter()
    exchange, most = exchange or Alone(), threads or usable_cores()
    crew = Crew(exchange, np.zeros(len(problem.data.regions), dtype=np.int64))
    if exchange.size > 1 and problem.largest_crew > 1:
        work = region_work(problem.data, problem.largest_rank)
        crew = form_crew(exchange, problem.region_graph, work)
    with running_threads(min(problem.params.threads or most, most)) as pool:
        runs = Runs(problem, crew, pool, supervisor or Supervisor(), checkpoint)
        with runs.keeping_trials():
            found = search(problem, runs)
            if not runs.takes_part_in_fit:
                return None
            model = build_model(*runs.fit(found.params), found)
    model.metrics = {**model.metrics, "seconds": time.perf_counter() - began}
    return model


def warm_up() -> None:
    """Load every kernel, compiling those not yet cached, so that no job waits for them."""
    holed = np.array([[[1, 1], [1, np.nan]]] * 2)
    for method in ("regional", "regional-classic", "nmf"):
        solve_alone(holed, None, method, rank=1, loss="kl", max_iter=2)
    bands = sparse.diags_array(
        [1.0] * 20, offsets=range(20), shape=(FEWEST_COMPRESSED_CELLS // 16,) * 2
    )
    solve_alone(bands.tocsr(), None, "nmf", rank=1, max_iter=2)
    solve_alone(np.eye(4), None, "mixed", rank=1, max_iter=2)
    ahead.compile_regional_kernels(listed_only=True)
    ahead.compile_smaller_kernels()
    projection.warm_up()
