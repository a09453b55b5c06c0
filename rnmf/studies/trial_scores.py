"""Running a trial and measuring its model, in a notebook or on a worker."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Matrix
from rnmf.core.errors import RnmfError
from rnmf.core.factorization import Factorization
from rnmf.engine.control import Stopped
from rnmf.evaluation.holdout import split
from rnmf.evaluation.ranking import recall_scores
from rnmf.evaluation.scores import error_sums, scores
from rnmf.evaluation.stability import match_cosines
from rnmf.evaluation.validation import validation_cells
from rnmf.problem.definition import Problem
from rnmf.studies.plan import Outcome, Trial

NOT_PART_OF_A_SETTING = ("holdout", "threads")
BASELINE_SCORERS = (0, 1)
"""The candidates whose trials score the baseline too: a second, in case the first fails."""


def run_trial(
    trial: Trial, fit: Callable[[], tuple[Problem, Factorization]], refit: Factorization | None
) -> tuple[Outcome, Factorization | None]:
    """Fit a trial, and give its outcome and the model that the study keeps, if any.

    A fit that is refused or overflows costs only its candidate: the error is its outcome.
    """
    try:
        problem, model = fit()
        return measure(trial, problem, model, refit), model if trial.stage == "refit" else None
    except Stopped:
        raise
    except RnmfError as error:
        return Outcome(error=str(error)), None


def measure(
    trial: Trial, problem: Problem, model: Factorization, refit: Factorization | None
) -> Outcome:
    """Reduce a trial's model to its outcome. A resample is compared with the study's `refit`."""
    found: dict[str, Any] = {}
    if trial.stage == "compare":
        found["scores"] = model.metrics[
            "validation" if "validation" in problem.inputs else "holdout"
        ]
        if trial.candidate in BASELINE_SCORERS:
            found["baseline"] = score_baseline(problem)
    elif trial.stage == "refit":
        found["components"] = model.metrics["component_shares"]
    elif refit is not None:
        found["components"] = matched_cosines(refit, model).tolist()
    params = {k: v for k, v in model.params.items() if k not in NOT_PART_OF_A_SETTING}
    return Outcome(params=params, seconds=model.metrics["seconds"], **found)


def score_baseline(problem: Problem) -> tuple[str, dict[str, Any]]:
    """Score each region's mean day or, for members by items, each item's mean over members."""
    data, holdout = problem.data, problem.params.holdout
    assert holdout is not None
    by_item = data.may_hold_members
    sums, recall = [], {}
    for index in range(len(data.regions)):
        training, held = split(data, index, data.matrices[index], holdout)
        if "validation" in problem.inputs:
            held = validation_cells(data, index, training, problem.inputs["validation"])
        height, width = training.shape
        means = _means(training, 0 if by_item else 1, data.absent == "zero")
        basis = np.ones((height, 1)) if by_item else means[:, None]
        weights = means[None, :] if by_item else np.ones((1, width))
        sums.append(error_sums(held, basis, weights))
        if len(data.regions) == 1:
            recall = recall_scores(held, training, basis, weights, problem.params.recall_at)
    return "item popularity" if by_item else "mean day", scores(np.array(sums)) | recall


def matched_cosines(model: Factorization, other: Factorization) -> Floats:
    """Pair two fits' components one to one, and give each of `model`'s the cosine of its pair.

    A component is all that it adds to the fit, in every region, row and column.
    """
    inner = np.zeros((2 * model.rank, 2 * model.rank))
    for region in model.regions:
        bases = np.hstack([model.basis[region], other.basis[region]], dtype=np.float64)
        weights = np.vstack([model.weights[region], other.weights[region]], dtype=np.float64)
        inner += (bases.T @ bases) * (weights @ weights.T)
    lengths = np.sqrt(inner.diagonal())
    lengths[lengths == 0] = 1
    cosines = (inner / lengths / lengths[:, None])[: model.rank, model.rank :]
    return match_cosines(cosines)[1]


def _means(matrix: Matrix, axis: int, has_zeros: bool) -> Floats:
    """Average the observed cells along an axis. A line with none gets the mean of all cells."""
    if isinstance(matrix, np.ndarray):
        totals: Floats = np.nansum(matrix, axis, dtype=np.float64)
        counts = (~np.isnan(matrix)).sum(axis)
    else:
        cells, length = sparse.coo_array(matrix), matrix.shape[1 - axis]
        lines, known = cells.coords[1 - axis], ~np.isnan(cells.data)
        totals = np.bincount(lines[known], cells.data[known], length).astype(np.float64)
        if has_zeros:
            counts = matrix.shape[axis] - np.bincount(lines[~known], minlength=length)
        else:
            counts = np.bincount(lines[known], minlength=length)
    means = np.full(len(totals), totals.sum() / max(counts.sum(), 1))
    np.divide(totals, counts, out=means, where=counts > 0)
    return means
