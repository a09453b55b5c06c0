"""Each column's best weights on a fixed basis, by projected Newton steps in float64.

Columns are solved one by one and to convergence, so an answer never depends on what else was asked.
"""

from typing import Any, NamedTuple

import numpy as np

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.loss import Loss
from rnmf.core.matrices import Absent, with_absent_marked
from rnmf.kernels.compiling import kernel, reordering_inner
from rnmf.kernels.layout import FROBENIUS, KL

LEAST_IMPUTATION_WEIGHT = 1e-3
"""A missing cell's imputed value always counts, which bounds components that lie in holes."""
NEWTON_STEPS = 40
SWEEPS = 30
TOLERANCE = 1e-7
NEAR = 1e-4
MOST_KEPT = 0.2
NEGLIGIBLE = 1e-6
TINY = 1e-100
CELLS_AT_ONCE = 2**22


class Terms(NamedTuple):
    loss: int
    l1: Any
    l2: Any
    imputation_weight: float


@kernel
def project_columns(
    out: Any, basis: Any, gram: Any, starts: Any, rows: Any, values: Any, terms: Terms, space: Any
) -> None:
    """Fill `out` (columns x rank) for a matrix in compressed columns, whose NaN are missing.

    `basis` is rows x rank, with columns that sum to 1. `space` is (rank + 3) x rank.
    """
    rank = basis.shape[1]
    for column in range(len(out)):
        cells = starts[column], starts[column + 1]
        total, coverage = 0.0, 1.0
        for e in range(*cells):
            if np.isnan(values[e]):
                coverage -= _mean(basis[rows[e]])
            else:
                total += values[e]
        if total > 0:
            problem = basis, rows, values, cells, total / max(coverage, 1e-6)
            for k in range(rank):
                out[column, k] = problem[4] / rank
            _solve(out[column], problem, gram, terms, space)


@reordering_inner
def _solve(weights: Any, problem: Any, gram: Any, terms: Terms, space: Any) -> None:
    rank, size = len(weights), problem[4]
    hessian, slope, target, trial = space[:rank], space[rank], space[rank + 1], space[rank + 2]
    moved = size
    for _ in range(NEWTON_STEPS):
        before = _expand(weights, problem, gram, terms, hessian, slope)
        # Newton's steps crawl out of the logarithm's pole, so they near zero only by stages.
        far = terms.loss == KL and moved > NEAR * size
        kept = min(moved / size, MOST_KEPT) if far else 0.0
        for k in range(rank):
            target[k] = (1 - kept) * weights[k]
        _descend(target, hessian, slope, size)
        step, moved = 1.0, 0.0
        while step > TOLERANCE:
            for k in range(rank):
                trial[k] = weights[k] + step * (target[k] - (1 - kept) * weights[k])
            if (
                terms.loss == FROBENIUS
                or _expand(trial, problem, gram, terms, hessian[:0], slope) <= before
            ):
                for k in range(rank):
                    moved += abs(trial[k] - weights[k])
                    weights[k] = trial[k]
                break
            step /= 2
        if moved < TOLERANCE * size:
            return


@reordering_inner
def _expand(weights: Any, problem: Any, gram: Any, terms: Terms, hessian: Any, slope: Any) -> float:
    """Set the gradient and, if it has rows, the Hessian. Give the loss, for KL only."""
    basis, rows, values, cells, size = problem
    loss, l1, l2, trust = terms
    result = 0.0
    for k in range(len(hessian)):
        for other in range(len(weights)):
            hessian[k, other] = 0 if loss == KL else gram[k, other]
        hessian[k, k] += l2[k]
    # Begin as if every cell were an observed zero, then correct for the listed ones.
    for k in range(len(weights)):
        slope[k] = (1 if loss == KL else _dot(gram[k], weights)) + l1[k] + l2[k] * weights[k]
        result += weights[k] * (1 + l1[k] + l2[k] * weights[k] / 2)
    for e in range(*cells):
        line = basis[rows[e]]
        value, lost = values[e], 0.0
        if np.isnan(value):
            value, lost = trust * size * _mean(line), 1 - trust
        fit = _dot(line, weights) if loss == KL or lost else 0.0
        if loss == KL:
            fit += 1e-12 * size * _mean(line) + TINY
            result -= lost * fit + value * np.log(fit)
            gain, curve = lost + value / fit, value / fit**2
        else:
            gain, curve = value + lost * fit, -lost
        for k in range(len(hessian)):
            slope[k] -= gain * line[k]
        for k in range(len(hessian) if curve else 0):
            # Most entries of a sparse basis bend the loss too little to change the step.
            if line[k] * size > NEGLIGIBLE * fit:
                bend = curve * line[k]
                for other in range(len(weights)):
                    hessian[k, other] += bend * line[other]
    return result


@reordering_inner
def _descend(weights: Any, hessian: Any, slope: Any, size: float) -> None:
    """Minimise a quadratic over non-negative weights, one at a time."""
    for _ in range(SWEEPS):
        moved = 0.0
        for k in range(len(weights)):
            change = max(-slope[k] / max(hessian[k, k], TINY), -weights[k])
            weights[k] += change
            moved += abs(change)
            for other in range(len(weights) if change else 0):
                slope[other] += change * hessian[k, other]
        if moved < TOLERANCE * size:
            return


@reordering_inner
def _dot(a: Any, b: Any) -> float:
    result = 0.0
    for k in range(len(a)):
        result += a[k] * b[k]
    return result


@reordering_inner
def _mean(line: Any) -> float:
    result = 0.0
    for value in line:
        result += value
    return result / len(line)


def project(
    basis: Floats,
    matrix: Matrix,
    loss: Loss,
    absent: Absent = "zero",
    *,
    l1: Floats | float = 0.0,
    l2: Floats | float = 0.0,
    imputation_weight: float = 0.0,
) -> Floats:
    """Give the weights (rank x columns) with which `basis` (rows x rank) best fits `matrix`.

    Each column's w minimises its KL loss or half its squared error, plus <l1, w> + <l2, w^2> / 2.
    A column with nothing observed gets zeros.
    """
    (height, rank), width = basis.shape, matrix.shape[1]
    sums = basis.sum(axis=0, dtype=np.float64)
    sums[sums == 0] = np.inf
    trust = max(imputation_weight, LEAST_IMPUTATION_WEIGHT)
    terms = Terms(loss.value, l1 / sums, l2 / sums**2, trust)
    unit = np.ascontiguousarray(basis / sums)
    gram, space, out = unit.T @ unit, np.empty((rank + 3, rank)), np.zeros((width, rank))
    listed = absent == "zero" and not isinstance(matrix, np.ndarray)
    step = width if listed else max(CELLS_AT_ONCE // height, 1)
    for first in range(0, width, step):
        part = matrix if step >= width else matrix[:, first : first + step]
        cells = _by_column(with_absent_marked(part, absent, listed_only=False))
        project_columns(out[first : first + step], unit, gram, *cells, terms, space)
    return np.asarray((out / sums).T)


def warm_up() -> None:
    """Load the projection kernel, compiling it if it is not yet cached."""
    project(np.ones((1, 1)), np.ones((1, 1)), Loss.KL)


def _by_column(matrix: Matrix) -> tuple[Integers, Integers, Floats]:
    """Give the column starts, rows and values of the cells that are not zero."""
    if isinstance(matrix, np.ndarray):
        columns, rows = np.nonzero(matrix.T)
        starts = np.searchsorted(columns, np.arange(matrix.shape[1] + 1))
        values = matrix[rows, columns]
    else:
        cells = matrix.tocsc()
        starts, rows, values = cells.indptr, cells.indices, cells.data
    return starts.astype(np.int64), rows.astype(np.int64), values.astype(np.float64)
