"""From a finished solver to a model: the reported form of the factors, and the metrics."""

from typing import Any

import numpy as np

from rnmf.answers.naming import name_patterns
from rnmf.core.arrays import Floats, Integers
from rnmf.core.calendar import are_slots
from rnmf.core.factorization import Factorization
from rnmf.core.labels import ByLabel, examples, is_numbered
from rnmf.engine.borders import sum_over_edges
from rnmf.engine.crew import Crew
from rnmf.engine.loop import History
from rnmf.engine.reported_errors import training_scores, training_sums
from rnmf.engine.solver import Pair, Solver
from rnmf.evaluation.holdout import HeldOut
from rnmf.evaluation.ranking import compare_offers, rank_by_factors, recall_scores
from rnmf.evaluation.scores import SUMS, error_sums, scores
from rnmf.evaluation.validation import validation_cells
from rnmf.fitting.crew_totals import add_up_fit
from rnmf.fitting.drift import succeed
from rnmf.fitting.search import Found
from rnmf.params import METHODS
from rnmf.problem.sides import read_sides
from rnmf.shop.purchases import Purchases

DEAD_SHARE = 1e-6


def build_model(solver: Solver[Any], history: History, found: Found) -> Factorization:
    """Give each member a model with the factors of its own regions. The leader's has the rest."""
    share = _build_share(solver, history)
    earlier = solver.problem.init.model if solver.problem.init else None
    is_named = are_slots(share.rows) and is_numbered(share.names) and not earlier
    summed = add_up_fit(solver.training, share) if is_named or earlier or found.recurrence else None
    if not solver.training.crew.leads:
        return share
    if summed and is_named:
        share.names = name_patterns(summed.rows, summed.columns)
    if summed and earlier:
        share = succeed(earlier, share, summed)
    found.annotate(share, summed and summed.rows)
    return share


def _build_share(solver: Solver[Any], history: History) -> Factorization:
    problem, crew, data = solver.problem, solver.training.crew, solver.problem.data
    own, rank = solver.factors(), solver.rank
    errors, extra = _measure_errors(solver, own), solver.extra_metrics(own)
    shared = len(own) == len(data.regions) and all(basis is own[0][0] for basis, _ in own)
    bases = np.array([basis for basis, _ in (own[:1] if shared else own)], dtype=np.float32)
    bases = bases.reshape(-1, len(data.rows), rank)
    sums = np.reshape([basis.sum(axis=0, dtype=np.float64) for basis in bases], (-1, rank))
    sizes = np.reshape([weights.sum(axis=1, dtype=np.float64) for _, weights in own], (-1, rank))
    totals = crew.add_up(sums * sizes)
    shares = totals / (totals.sum() or 1)
    is_refit = problem.init and problem.init.model
    order = np.arange(rank) if is_refit else np.argsort(-shares, kind="stable")
    bases = _normalize_columns(bases, sums).take(order, axis=2)
    units = np.broadcast_to(sums.astype(np.float32)[:, order, None], (len(own), rank, 1))
    regions = [data.regions[at] for at in crew.own.tolist()]
    model = Factorization(
        method=problem.method,
        params=solver.params.model_dump(),
        rows=data.rows,
        columns=ByLabel(data.regions, data.columns),
        basis=ByLabel(regions, [bases[0]] * len(own) if shared else bases),
        weights=ByLabel(
            regions, [pair[1][order] * unit for pair, unit in zip(own, units, strict=True)]
        ),
        metrics={},
        trace=history.trace(),
        about=data.about,
        data=data,
        graph=problem.whole_graph,
        inputs=problem.inputs,
    )
    of_graph, sums = _graph_metrics(solver, bases), crew.gather_rows(sums)
    if not crew.leads:
        return model
    dead = np.flatnonzero(shares[order] < DEAD_SHARE).tolist()
    model.metrics = {
        "objective": history.objective,
        "iterations": history.iteration,
        "converged": history.converged,
        **errors,
        **of_graph,
        "component_shares": shares[order].tolist(),
        "dead_components": dead,
        **extra,
    }
    model.factors = solver.extra_factors(order, np.where(sums > 0, sums, 1))
    model.warnings = (*problem.warnings, *solver.warnings, *_warn_of(dead))
    return solver.complete(model, order)


def _measure_errors(solver: Solver[Any], own: list[Pair]) -> dict[str, Any]:
    training, validation = solver.training, solver.problem.inputs.get("validation")
    crew = training.crew
    tasks = list(zip(solver.regions, own, strict=True))
    sums = training.threads.map(
        lambda task: training_sums(*task), tasks, training.numpy_work, "measuring the fit"
    )
    errors = training_scores(crew.gather_rows(np.reshape(sums, (len(own), 5))))

    def score(name: str, cells: list[HeldOut]) -> None:
        sums = [error_sums(held, *pair) for held, pair in zip(cells, own, strict=True)]
        errors[name] = scores(crew.gather_rows(np.reshape(sums, (len(own), len(SUMS)))))
        if len(training.data.regions) == 1:
            errors[name] |= _score_offers(solver, cells[0], own[0])

    indices = crew.own.tolist()
    if training.holdouts:
        score("holdout", [training.held[index] for index in indices])
        if training.holdouts[-1].kind == "latest":
            # The factors give amounts for the whole earlier period, not for the few later days.
            errors["holdout"] |= {
                name: None for name in scores(np.zeros(len(SUMS))) if name != "cells"
            }
    if validation:
        data = training.data
        score(
            "validation",
            [validation_cells(data, i, training.matrix(i), validation) for i in indices],
        )
    return errors


def _score_offers(solver: Solver[Any], held: HeldOut, pair: Pair) -> dict[str, Any]:
    problem, count = solver.problem, solver.params.recall_at
    if held.marked:
        return {}
    bought = solver.training.matrix(0)
    if not problem.data.may_hold_members:
        return recall_scores(held, bought, *pair, count)
    totals, _ = read_sides(problem.data, problem.inputs, problem.params)
    lines = [bought, totals.matrix] if totals else [bought]
    sales = sum(Purchases.of(part, None).amounts.sum(axis=0) for part in lines)
    ranker = solver.ranker() or rank_by_factors(*pair, bought)
    return compare_offers(held, bought, np.asarray(sales), ranker, count)


def _normalize_columns(bases: Floats, sums: Floats) -> Floats:
    """Scale each basis column. One that is all zero, and so has no weight, becomes flat."""
    flat = np.full_like(bases, 1 / bases.shape[1])
    return np.divide(bases, sums[:, None], out=flat, where=sums[:, None] > 0, casting="same_kind")


def _graph_metrics(solver: Solver[Any], bases: Floats) -> dict[str, Any]:
    if METHODS[solver.problem.method].graph_over != "regions":
        return {"neighbor_similarity": None, "isolated": []}
    crew, graph = solver.training.crew, solver.problem.region_graph
    similarity = _mean_cosine(crew, bases, graph.edges) if len(graph.edges) else None
    return {"neighbor_similarity": similarity, "isolated": list(graph.isolated)}


def _mean_cosine(crew: Crew, bases: Floats, edges: Integers) -> float:
    """The cosine between neighbours' patterns, averaged over edges and components."""
    _, height, rank = bases.shape
    lines = (bases / np.linalg.norm(bases, axis=1, keepdims=True)).reshape(-1, height * rank)
    return min(sum_over_edges(crew, edges, lines, np.multiply) / (len(edges) * int(rank)), 1.0)


def _warn_of(dead: list[int]) -> list[str]:
    if not dead:
        return []
    names = examples([str(component) for component in dead])
    return [f"These components explain nothing, so a lower rank fits as well: {names}."]
