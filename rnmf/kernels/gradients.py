"""The negative and positive parts of a block's gradient, whatever its layout.

With L = `left` (K x N), R = `right` (K x M) and the fit F = L'R, the gradient on a side is a
multiple of denominator - numerator, and both have the shape of that side's factor:

                 numerator              denominator
                 ROWS       COLUMNS     ROWS    COLUMNS
    Frobenius    R Y'       L Y         R F'    L F
    KL           R (Y/F)'   L (Y/F)     R 1'    L 1

Their ratio is the multiplicative update of Lee and Seung, "Algorithms for non-negative matrix
factorization", 2001.
"""

from rnmf.kernels.algebra import (
    clear,
    gram_matrix,
    matmul,
    matmul_transposed,
    row_sum,
    transpose,
)
from rnmf.kernels.compiling import FIRST, NO, inner, opaque
from rnmf.kernels.layout import (
    KL,
    ROWS,
    Block,
    Listed,
    dense_cells,
    is_masked,
    listed_cells,
    padded_length,
)
from rnmf.kernels.listed import by_row, estimate_cells, scatter
from rnmf.kernels.scratch import CHUNK_CELLS, CHUNK_ROWS, ESTIMATES, GRAM, LATER, SUMS_BY_ROW
from rnmf.kernels.simd.panels import PADDING, Panel, scratch_panel, transposed_view, window
from rnmf.kernels.simd.vectors import LANES, load, maximum, prefetch, splat, store, where_unsigned

TINY = 1e-24
ROUNDING = 1e-5
"""A difference of float32 sums is not believed below this share of them."""
VALUES, RATIOS, FITS, ONES = map(opaque, range(4))
"""What a cell contributes to a product: y, y / fit, the fit, or 1."""


@inner
def compute_numerator(
    out: Panel, block: Block, left: Panel, right: Panel, side: int, loss: int, scratch: Panel
) -> None:
    """Multiply the data, or for KL its ratio to the fit, by the other side's factor."""
    term = RATIOS if loss == KL else VALUES
    if block.dense:
        _multiply_dense(out, block, left, right, side, term, scratch)
    else:
        stored = listed_cells(block.stored, block.stored_count)
        holes = listed_cells(block.holes, block.hole_count)
        _multiply_listed(out, (stored, holes), left, right, side, term, scratch)


@inner
def compute_denominator(
    out: Panel, block: Block, left: Panel, right: Panel, side: int, loss: int, scratch: Panel
) -> None:
    """Multiply the fit, or for KL 1, by the other side's factor, over the cells that count."""
    term, masked = ONES if loss == KL else FITS, is_masked(block)
    if masked and block.dense:
        _multiply_dense(out, block, left, right, side, term, scratch)
        return
    mine, other = (left, right) if side == ROWS else (right, left)
    rank = mine.shape[0]
    if loss == KL:
        for k in range(rank):
            level = splat(block.absent_weight * row_sum(other, k))
            for j in range(0, out.shape[1], LANES):
                store(out, k, j, level)
    else:
        gram = scratch_panel(scratch, GRAM, rank, padded_length(rank))
        gram_matrix(gram, other)
        for k in range(rank):
            for j in range(0, gram.shape[1], LANES):
                store(gram, k, j, block.absent_weight * load(gram, k, j))
        matmul(out, gram, mine, NO)
    if masked:
        cells = listed_cells(block.holes, block.hole_count)
    elif block.absent_weight < 1:
        cells = listed_cells(block.stored, block.stored_count)
    else:
        return
    part, none = scratch_panel(scratch, LATER, rank, out.shape[1]), listed_cells(block.holes, FIRST)
    _multiply_listed(part, (cells, none), left, right, side, term, scratch)
    for k in range(rank):
        for j in range(0, out.shape[1], LANES):
            whole, listed = load(out, k, j), load(part, k, j)
            store(
                out, k, j, maximum(whole - listed, ROUNDING * whole) if masked else whole + listed
            )


@inner
def estimate_rows(left: Panel, right: Panel, first: int, count: int, scratch: Panel) -> Panel:
    """Give some whole rows of the fit."""
    out = scratch_panel(scratch, ESTIMATES, count, right.shape[1])
    matmul(out, transposed_view(window(left, 0, left.shape[0], first, count)), right, NO)
    return out


@inner
def hide_holes(fits: Panel, values: Panel, ones: bool) -> None:
    """Zero the fit in a masked block's holes. With `ones`, set it to 1 elsewhere."""
    for i in range(fits.shape[0]):
        for j in range(0, fits.shape[1], LANES):
            kept = splat(1) if ones else load(fits, i, j)
            store(fits, i, j, where_unsigned(load(values, i, j), kept))


@inner
def _multiply_dense(
    out: Panel, block: Block, left: Panel, right: Panel, side: int, term: int, scratch: Panel
) -> None:
    cells = dense_cells(block)
    rank, step = left.shape[0], block.rows if term == VALUES else CHUNK_ROWS
    if side == ROWS:
        clear(window(out, 0, rank, out.shape[1] - PADDING, PADDING))
    for first in range(0, block.rows, step):
        count = min(step, block.rows - first)
        terms = values = window(cells, first, count, 0, cells.shape[1])
        if term != VALUES:
            terms = estimate_rows(left, right, first, count, scratch)
            if term == RATIOS:
                _divide(terms, values)
            else:
                hide_holes(terms, values, term == ONES)
        if side == ROWS:
            matmul_transposed(window(out, 0, rank, first, count), right, terms)
        else:
            matmul(out, window(left, 0, rank, first, count), terms, first > 0)


@inner
def _divide(fits: Panel, values: Panel) -> None:
    for i in range(fits.shape[0]):
        for j in range(0, fits.shape[1], LANES):
            prefetch(values, i + CHUNK_ROWS, j)
            store(fits, i, j, load(values, i, j) / maximum(load(fits, i, j), TINY))


@inner
def _multiply_listed(
    out: Panel,
    lists: tuple[Listed, Listed],
    left: Panel,
    right: Panel,
    side: int,
    term: int,
    scratch: Panel,
) -> None:
    factors = by_row(left, right, scratch)
    sums = scratch_panel(scratch, SUMS_BY_ROW, out.shape[1], factors[0].shape[1])
    clear(sums)
    for cells in lists:
        rows, columns, values = cells
        targets, sources = (rows, columns) if side == ROWS else (columns, rows)
        for first in range(0, len(rows), CHUNK_CELLS):
            chunk = window(values, 0, 1, first, min(CHUNK_CELLS, values.shape[1] - first))
            terms = (
                chunk if term == VALUES else scratch_panel(scratch, ESTIMATES, 1, chunk.shape[1])
            )
            if term == ONES:
                for j in range(0, terms.shape[1], LANES):
                    store(terms, 0, j, splat(1))
            elif term != VALUES:
                estimate_cells(terms, cells, first, factors)
            if term == RATIOS:
                _divide(terms, chunk)
            scatter(sums, targets, factors[1 - side], sources, terms, first)
    transpose(out, sums)
