"""The reported errors of a tile's fit, `basis @ weights`: squared, absolute and KL.

Inside the logarithm a fit counts as at least `floor`, or as the value if that is less. The weights
are multiplied by `gain`, which brings them to the cells' units.
"""

from typing import Any

import numpy as np

from rnmf.kernels.algebra import matmul
from rnmf.kernels.compiling import NO, inner, kernel, reordering_inner
from rnmf.kernels.gradients import TINY
from rnmf.kernels.layout import padded_length
from rnmf.kernels.passes import as_panel
from rnmf.kernels.scratch import CHUNK_CELLS, CHUNK_ROWS
from rnmf.kernels.simd.panels import Panel, window
from rnmf.kernels.simd.vectors import (
    LANES,
    load,
    log,
    maximum,
    minimum,
    splat,
    total,
    where_unsigned,
)

Errors = tuple[float, float, float]


@kernel
def dense_errors(cells: Panel, basis: Any, weights: Any, gain: float, floor: float) -> Errors:
    """Over the cells of a padded block, of which those that hold -0 are left out."""
    right = np.empty((weights.shape[0], cells.shape[1]), dtype=np.float32)
    for k in range(right.shape[0]):
        for j in range(weights.shape[1]):
            right[k, j] = gain * weights[k, j]
        for j in range(weights.shape[1], right.shape[1]):
            right[k, j] = 0
    space = np.empty((CHUNK_ROWS, cells.shape[1]), dtype=np.float32)
    squared = absolute = divergence = 0.0
    for first in range(0, len(basis), CHUNK_ROWS):
        count = min(CHUNK_ROWS, len(basis) - first)
        fits = window(space, 0, count, 0, space.shape[1])
        matmul(fits, window(basis, first, count, 0, basis.shape[1]), as_panel(right), NO)
        a, b, c = _sum_errors(window(cells, first, count, 0, cells.shape[1]), fits, floor)
        squared, absolute, divergence = squared + a, absolute + b, divergence + c
    return squared, absolute, divergence


@kernel
def listed_errors(
    lines: Panel, count: int, by_row: Any, by_column: Any, floor: float
) -> tuple[float, float, float, float, float]:
    """Over listed cells, for factors in float64. Also gives their fits' sum of squares and sum.

    Those two are taken from sums over all cells, so they need the precision.
    """
    fits = np.empty((1, CHUNK_CELLS), dtype=np.float32)
    rows, columns = lines[0].view(np.uint32), lines[1].view(np.uint32)
    squared = absolute = divergence = square_sum = fit_sum = 0.0
    for first in range(0, count, CHUNK_CELLS):
        length = min(CHUNK_CELLS, count - first)
        for at in range(padded_length(length)):
            fit = _dot(by_row, rows[first + at], by_column, columns[first + at]) * (at < length)
            fits[0, at], square_sum, fit_sum = fit, square_sum + fit * fit, fit_sum + fit
        values = window(lines, 2, 1, first, padded_length(length))
        a, b, c = _sum_errors(values, window(fits, 0, 1, 0, values.shape[1]), floor)
        squared, absolute, divergence = squared + a, absolute + b, divergence + c
    return squared, absolute, divergence, square_sum, fit_sum


@reordering_inner
def _dot(left: Any, i: int, right: Any, j: int) -> float:
    result = 0.0
    for k in range(left.shape[1]):
        result += left[i, k] * right[j, k]
    return result


@inner
def _sum_errors(values: Panel, fits: Panel, floor: float) -> Errors:
    squared = absolute = divergence = 0.0
    for i in range(values.shape[0]):
        squares, sizes, logs = splat(0), splat(0), splat(0)
        for j in range(0, values.shape[1], LANES):
            y = load(values, i, j)
            fit = where_unsigned(y, load(fits, i, j))
            rate = maximum(fit, minimum(y, floor))
            squares += (y - fit) * (y - fit)
            sizes += maximum(y - fit, fit - y)
            logs += y * log(maximum(y / maximum(rate, TINY), TINY)) + (rate - y)
        squared, absolute = squared + total(squares), absolute + total(sizes)
        divergence += total(logs)
    return squared, absolute, divergence
