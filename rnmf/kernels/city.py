"""The arithmetic of the city-wide patterns, which `rnmf.methods.city` describes."""

from typing import Any

import numpy as np

from rnmf.kernels.algebra import gram_matrix, matmul, matmul_transposed, row_sum
from rnmf.kernels.compiling import NO, kernel
from rnmf.kernels.layout import padded_length
from rnmf.kernels.passes import as_panel, sweep_panel
from rnmf.kernels.scratch import GRAM, NUMERATOR, OTHER_GRAM
from rnmf.kernels.simd.panels import Panel, scratch_panel, window

EXACT_BITS = 36
"""Terms of an exact sum keep this many bits below its size, which leaves 17 for it to be larger."""
SHIFT = 2.0 ** (52 - EXACT_BITS)
FIRST_SWEEPS, BASIS_SWEEPS = 5, 2


@kernel
def add_exactly(total: Any, term: Any, gain: float) -> None:
    """Add `gain * term`, rounded so that the order of terms changes no bit of a sum near 1."""
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            total[i, j] += (gain * np.float64(term[i, j]) + SHIFT) - SHIFT


@kernel
def find_moments(out: Panel, cells: Panel) -> None:
    """Give `cells @ cells.T`, with the sums of the cells' rows as a further line."""
    height, rows = cells.shape[0], as_panel(cells)
    gram_matrix(window(out, 0, height, 0, out.shape[1]), rows)
    for i in range(height):
        out[height, i] = row_sum(rows, i)


@kernel
def refine_patterns(
    scratch: Panel, left: Panel, right: Panel, axes: Panel, points: Panel, rounds: int
) -> None:
    """Fit `left.T @ right` to `axes.T @ points` by HALS, without forming either."""
    rank = left.shape[0]
    factors, known = (as_panel(left), as_panel(right)), (as_panel(axes), as_panel(points))
    gram = scratch_panel(scratch, GRAM, rank, padded_length(rank))
    overlaps = scratch_panel(scratch, OTHER_GRAM, rank, padded_length(rank))
    for turn in range(2 * rounds):
        side = 1 - turn % 2
        mine, other = factors[side], factors[1 - side]
        products = scratch_panel(scratch, NUMERATOR, rank, mine.shape[1])
        matmul_transposed(overlaps, other, known[1 - side])
        matmul(products, overlaps, known[side], NO)
        gram_matrix(gram, other)
        for _ in range(BASIS_SWEEPS if side == 0 else 1 if turn else FIRST_SWEEPS):
            sweep_panel(mine, products, gram, scratch)
