"""Passes over a matrix that is cut into tiles of columns and has one left factor for them all."""

from enum import IntEnum
from typing import Any

from rnmf.kernels.algebra import add_scaled, clear, gram_matrix, scale_rows
from rnmf.kernels.compiling import inner, kernel
from rnmf.kernels.gradients import compute_denominator, compute_numerator
from rnmf.kernels.layout import COLUMNS, FROBENIUS, ROWS, Block, Records, padded_length
from rnmf.kernels.losses import block_loss, fill_holes, squared_loss
from rnmf.kernels.scratch import NUMERATOR, SCALES
from rnmf.kernels.simd.panels import Panel, scratch_panel, window
from rnmf.kernels.steps import extrapolate, hals_step, multiplicative_step
from rnmf.kernels.tasks import NO_TASK, draw

SWEPT_AT_ONCE = 512
"""With no penalty a factor's columns are independent, so a sweep can stay in cache."""


class Pass(IntEnum):
    FILL = 0
    LOSS = 1
    NUMERATOR = 2
    DENOMINATOR = 3
    GRAM = 4
    """The left factor's numerator, and after it the right factor's Gram matrix."""
    SOLVE = 5
    """Update the right factor by least squares, and find the loss."""


@kernel
def run_pass(
    scratch: Panel,
    tickets: Any,
    thread: int,
    blocks: Records,
    groups: Any,
    kind: int,
    side: int,
    loss: int,
    left: Panel,
    right: Panel,
    out: Panel,
    losses: Any,
) -> None:
    """Visit each group of tiles. What tiles must add up goes to the group's own rows of `out`."""
    rank = left.shape[0]
    basis = window(left, 0, rank, 0, left.shape[1])
    while True:
        group = draw(tickets, thread, len(groups) - 1)
        if group == NO_TASK:
            break
        sums = window(out, group * rank, rank, 0, out.shape[1])
        if side == ROWS:
            clear(sums)
        for at in range(groups[group], groups[group + 1]):
            block = blocks[at]
            width = padded_length(block.columns)
            weights = window(right, 0, rank, block.first_column, width)
            if side == ROWS:
                part = scratch_panel(scratch, NUMERATOR, rank, out.shape[1])
            else:
                part = window(out, 0, rank, block.first_column, width)
            if kind == Pass.FILL:
                fill_holes(block, basis, weights, scratch)
            elif kind == Pass.LOSS:
                losses[at] = block_loss(block, basis, weights, loss, scratch)
            elif kind == Pass.NUMERATOR:
                compute_numerator(part, block, basis, weights, side, loss, scratch)
            elif kind == Pass.DENOMINATOR:
                compute_denominator(part, block, basis, weights, side, loss, scratch)
            elif kind == Pass.GRAM:
                height = basis.shape[1]
                gram = window(part, 0, rank, height, part.shape[1] - height)
                clear(gram)
                gram_matrix(gram, weights)
                products = window(part, 0, rank, 0, height)
                compute_numerator(products, block, basis, weights, side, loss, scratch)
            else:
                gram = window(out, 0, rank, 0, out.shape[1])
                losses[at] = _solve_tile(block, basis, weights, gram, scratch)
            if side == ROWS:
                add_scaled(sums, part, 1.0)


@inner
def _solve_tile(block: Block, left: Panel, right: Panel, gram: Panel, scratch: Panel) -> float:
    products = scratch_panel(scratch, NUMERATOR, right.shape[0], right.shape[1])
    compute_numerator(products, block, left, right, COLUMNS, FROBENIUS, scratch)
    return squared_loss(block, left, right, sweep_panel(right, products, gram, scratch), scratch)


@inner
def sweep_panel(factor: Panel, products: Panel, gram: Panel, scratch: Panel) -> float:
    """`hals_step` with no penalty, and with the scales multiplied back into the factor."""
    scales = scratch_panel(scratch, SCALES, 1, padded_length(factor.shape[0]))
    for k in range(scales.shape[1]):
        scales[0, k] = 1
    explained = hals_step(factor, scales, products, gram, factor, 0.0, 1.0, scratch)
    scale_rows(factor, factor, scales)
    return explained


@inner
def as_panel(array: Panel) -> Panel:
    return window(array, 0, array.shape[0], 0, array.shape[1])


@kernel
def sweep_factor(scratch: Panel, factor: Panel, products: Panel, gram: Panel) -> float:
    """One HALS sweep over a plain factor. Gives |Y|^2 - |Y - fit|^2."""
    explained, (rank, length) = 0.0, factor.shape
    for first in range(0, length, SWEPT_AT_ONCE):
        count = min(SWEPT_AT_ONCE, length - first)
        part, own = window(factor, 0, rank, first, count), window(products, 0, rank, first, count)
        explained += sweep_panel(part, own, as_panel(gram), scratch)
    return explained


@kernel
def multiply_factor(factor: Panel, numerator: Panel, denominator: Panel, floor: float) -> None:
    """`multiplicative_step` on a plain factor (K x length)."""
    multiplicative_step(as_panel(factor), as_panel(numerator), as_panel(denominator), floor)


@kernel
def extrapolate_factor(trial: Panel, current: Panel, momentum: float, by_ratio: bool) -> None:
    """`extrapolate` on a plain factor (K x length)."""
    extrapolate(as_panel(trial), as_panel(current), momentum, by_ratio)
