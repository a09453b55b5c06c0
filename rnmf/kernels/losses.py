"""A block's distance from its fit F = `left.T @ right`, and the filling of its holes.

    loss = sum over observed cells d(y, f)  +  w sum over holes d(g, f)

Here g is a hole's imputed value and w the block's `imputation_weight`. The distance d is
(y - f)^2, or y log(y / f) - y + f for KL.
"""

import numpy as np

from rnmf.kernels.algebra import gram_matrix, row_dot, row_sum
from rnmf.kernels.compiling import FIRST, NO, YES, inner
from rnmf.kernels.gradients import TINY, estimate_rows, hide_holes
from rnmf.kernels.layout import (
    FROBENIUS,
    KL,
    Block,
    dense_cells,
    imputed_values,
    is_masked,
    listed_cells,
    padded_length,
)
from rnmf.kernels.listed import by_row, estimate_cells
from rnmf.kernels.scratch import CHUNK_CELLS, CHUNK_ROWS, ESTIMATES, GRAM, OTHER_GRAM
from rnmf.kernels.simd.panels import Panel, scratch_panel, window
from rnmf.kernels.simd.vectors import LANES, load, log, maximum, splat, store, total

CANCELLATION = 1e-3
"""Below this share of |Y|^2, a loss found by subtraction has too few float32 digits left."""


@inner
def fill_holes(block: Block, left: Panel, right: Panel, scratch: Panel) -> None:
    """Set each hole to (1 - w) f + w g.

    This is the E step of expectation-maximization: a step that lowers the loss of the filled block,
    as if it were complete, also lowers the true loss.
    """
    if not block.hole_count:
        return
    holes = listed_cells(block.holes, block.hole_count)
    rows, columns, fills = holes
    estimate_cells(fills, holes, FIRST, by_row(left, right, scratch))
    imputed, trust = imputed_values(block), splat(block.imputation_weight)
    for j in range(0, fills.shape[1], LANES):
        store(fills, 0, j, (1 - trust) * load(fills, 0, j) + trust * load(imputed, 0, j))
    if block.dense:
        cells = dense_cells(block)
        for e in range(np.uint64(block.hole_count)):
            cells[rows[e], columns[e]] = fills[0, e]


@inner
def block_loss(block: Block, left: Panel, right: Panel, loss: int, scratch: Panel) -> float:
    """Give the loss. A sparse block's is that of all zeros, corrected at each listed cell."""
    result = 0.0
    if block.dense:
        cells = dense_cells(block)
        for first in range(0, block.rows, CHUNK_ROWS):
            fits = estimate_rows(left, right, first, min(CHUNK_ROWS, block.rows - first), scratch)
            values = window(cells, first, fits.shape[0], 0, fits.shape[1])
            if is_masked(block):
                hide_holes(fits, values, NO)
            result += distance(values, fits, loss)
    else:
        result = block.absent_weight * _loss_if_empty(left, right, loss, scratch)
    if block.dense and (is_masked(block) or not block.hole_count):
        return result
    factors = by_row(left, right, scratch)
    stored = listed_cells(block.stored, block.stored_count)
    for first in range(0, block.stored_count, CHUNK_CELLS):
        fits = scratch_panel(scratch, ESTIMATES, 1, min(CHUNK_CELLS, stored[2].shape[1] - first))
        estimate_cells(fits, stored, first, factors)
        result += distance(window(stored[2], 0, 1, first, fits.shape[1]), fits, loss)
        if block.absent_weight == 1:
            result -= _distance_from_zero(fits, loss)
    return result + hole_correction(block, factors, loss, block.dense != 0, scratch)


@inner
def hole_correction(
    block: Block, factors: tuple[Panel, Panel], loss: int, counted_fills: bool, scratch: Panel
) -> float:
    """Turn a loss that took the holes for their fills, or else for zeros, into the true one."""
    holes, imputed = listed_cells(block.holes, block.hole_count), imputed_values(block)
    change = 0.0
    for first in range(0, block.hole_count, CHUNK_CELLS):
        count = min(CHUNK_CELLS, imputed.shape[1] - first)
        fits = scratch_panel(scratch, ESTIMATES, 1, count)
        estimate_cells(fits, holes, first, factors)
        if counted_fills:
            change -= distance(window(holes[2], 0, 1, first, count), fits, loss)
        else:
            change -= _distance_from_zero(fits, loss)
        if block.imputation_weight > 0:
            change += block.imputation_weight * distance(
                window(imputed, 0, 1, first, count), fits, loss
            )
    return change


@inner
def distance(values: Panel, fits: Panel, loss: int) -> float:
    """Generalized KL divergence, or the sum of squared differences."""
    result = 0.0
    for i in range(fits.shape[0]):
        lanes = splat(0)
        if loss == KL:
            for j in range(0, fits.shape[1], LANES):
                y, fit = load(values, i, j), load(fits, i, j)
                lanes += y * log(maximum(y / maximum(fit, TINY), TINY)) + (fit - y)
        else:
            second, third = splat(0), splat(0)
            for j in range(0, fits.shape[1], LANES):
                gap = load(values, i, j) - load(fits, i, j)
                lanes, second, third = second, third, lanes + gap * gap
            lanes += second + third
        result += total(lanes)
    return result


@inner
def _distance_from_zero(fits: Panel, loss: int) -> float:
    lanes = splat(0)
    for j in range(0, fits.shape[1], LANES):
        fit = load(fits, 0, j)
        lanes += fit if loss == KL else fit * fit
    result: float = total(lanes)
    return result


@inner
def _loss_if_empty(left: Panel, right: Panel, loss: int, scratch: Panel) -> float:
    """The loss against all zeros, found without visiting any cell."""
    if loss == FROBENIUS:
        return fit_square_sum(left, right, scratch)
    result = 0.0
    for k in range(left.shape[0]):
        result += row_sum(left, k) * row_sum(right, k)
    return result


@inner
def fit_square_sum(left: Panel, right: Panel, scratch: Panel) -> float:
    """|F|^2, as the sum of the cells of (L L') * (R R'), which are K x K."""
    rank = left.shape[0]
    left_gram = scratch_panel(scratch, GRAM, rank, padded_length(rank))
    right_gram = scratch_panel(scratch, OTHER_GRAM, rank, padded_length(rank))
    gram_matrix(left_gram, left)
    gram_matrix(right_gram, right)
    result = 0.0
    for k in range(rank):
        for other in range(rank):
            result += np.float64(left_gram[k, other]) * right_gram[k, other]
    return result


@inner
def squared_loss(
    block: Block, left: Panel, right: Panel, explained: float, scratch: Panel
) -> float:
    """`block_loss` for Frobenius, from `explained`: |Y|^2 - |Y - fit|^2 with the holes filled."""
    result: float = block.square_sum - explained
    if block.hole_count:
        fills = listed_cells(block.holes, block.hole_count)[2]
        result += row_dot(fills, fills, FIRST)
        result += hole_correction(block, by_row(left, right, scratch), FROBENIUS, YES, scratch)
    if result < CANCELLATION * block.square_sum:
        return block_loss(block, left, right, FROBENIUS, scratch)
    return result
