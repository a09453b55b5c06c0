"""From a finished solver to a model: the reported form of the factors, and the metrics."""

from typing import Any

import numpy as np

from rnmf.answers.components import default_names
from rnmf.core.arrays import Floats, Integers
from rnmf.core.factorization import Factorization
from rnmf.core.labels import ByLabel, examples, is_numbered
from rnmf.engine.loop import History
from rnmf.engine.reported_errors import training_scores, training_sums
from rnmf.engine.solver import Pair, Solver
from rnmf.evaluation.holdout import HeldOut
from rnmf.evaluation.ranking import compare_offers, rank_by_factors, recall_scores
from rnmf.evaluation.scores import SUMS, error_sums, scores
from rnmf.evaluation.validation import validation_cells
from rnmf.fitting.drift import succeed
from rnmf.params import METHODS
from rnmf.problem.definition import Problem
from rnmf.problem.sides import read_sides
from rnmf.shop.purchases import Purchases

DEAD_SHARE = 1e-6
EDGES_AT_ONCE = 1024


def build_model(solver: Solver[Any], history: History) -> Factorization | None:
    """Measure the fit on every member, and give the leader the model."""
    problem, crew, data = solver.problem, solver.training.crew, solver.problem.data
    own = solver.factors()
    errors = _measure_errors(solver, own)
    pairs = _gather(solver, own)
    if not crew.leads:
        return None
    shared = all(basis is pairs[0][0] for basis, _ in pairs)
    bases = np.array([basis for basis, _ in (pairs[:1] if shared else pairs)])
    sums = bases.sum(axis=1, dtype=np.float64)
    totals = (sums * [weights.sum(axis=1, dtype=np.float64) for _, weights in pairs]).sum(axis=0)
    shares = totals / (totals.sum() or 1)
    earlier = problem.init.model if problem.init else None
    order = np.arange(solver.rank) if earlier else np.argsort(-shares, kind="stable")
    bases = _normalize_columns(bases, sums)[:, :, order].copy()
    units = np.broadcast_to(sums.astype(np.float32)[:, order, None], (len(pairs), solver.rank, 1))
    dead = np.flatnonzero(shares[order] < DEAD_SHARE).tolist()
    model = Factorization(
        method=problem.method,
        params=solver.params.model_dump(),
        rows=data.rows,
        columns=ByLabel(data.regions, data.columns),
        basis=ByLabel(data.regions, [bases[0]] * len(pairs) if shared else bases),
        weights=ByLabel(
            data.regions, [pair[1][order] * unit for pair, unit in zip(pairs, units, strict=True)]
        ),
        metrics={
            "objective": history.objective,
            "iterations": history.iteration,
            "converged": history.converged,
            **errors,
            **_graph_metrics(problem, bases),
            "component_shares": shares[order].tolist(),
            "dead_components": dead,
            **solver.extra_metrics(pairs),
        },
        trace=history.trace(),
        factors=solver.extra_factors(order, np.where(sums > 0, sums, 1)),
        warnings=(*problem.warnings, *solver.warnings, *_warn_of(dead)),
        about=data.about,
        data=data,
        graph=problem.whole_graph,
        inputs=problem.inputs,
    )
    model = solver.complete(model, order)
    if is_numbered(model.names) and not earlier:
        model.names = default_names(model)
    return succeed(earlier, model) if earlier else model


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


def _gather(solver: Solver[Any], own: list[Pair]) -> list[Pair]:
    crew, rank = solver.training.crew, solver.rank
    if crew.exchange.size == 1:
        return own
    bases, weights = (crew.gather_parts([pair[side].ravel() for pair in own]) for side in (0, 1))
    return [(h.reshape(-1, rank), u.reshape(rank, -1)) for h, u in zip(bases, weights, strict=True)]


def _normalize_columns(bases: Floats, sums: Floats) -> Floats:
    """Scale each basis column. One that is all zero, and so has no weight, becomes flat."""
    flat = np.full_like(bases, 1 / bases.shape[1])
    return np.divide(bases, sums[:, None], out=flat, where=sums[:, None] > 0, casting="same_kind")


def _graph_metrics(problem: Problem, bases: Floats) -> dict[str, Any]:
    if METHODS[problem.method].graph_over != "regions":
        return {"neighbor_similarity": None, "isolated": []}
    graph = problem.region_graph
    similarity = _mean_cosine(bases, graph.edges) if len(graph.edges) else None
    return {"neighbor_similarity": similarity, "isolated": list(graph.isolated)}


def _mean_cosine(bases: Floats, edges: Integers) -> float:
    """The cosine between neighbours' patterns, averaged over edges and components."""
    lengths = np.sqrt(np.einsum("rnk,rnk->rk", bases, bases, dtype=np.float64))
    total = 0.0
    for a, b in (
        part.T for part in np.split(edges, range(EDGES_AT_ONCE, len(edges), EDGES_AT_ONCE))
    ):
        dots = np.einsum("enk,enk->ek", bases[a], bases[b], dtype=np.float64)
        total += float((dots / (lengths[a] * lengths[b])).sum())
    return total / (len(edges) * int(bases.shape[2]))


def _warn_of(dead: list[int]) -> list[str]:
    if not dead:
        return []
    names = examples([str(component) for component in dead])
    return [f"These components explain nothing, so a lower rank fits as well: {names}."]
