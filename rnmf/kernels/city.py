"""The arithmetic of the city-wide patterns, which `rnmf.methods.city` describes."""

from typing import Any

import numpy as np

from rnmf.kernels.algebra import gram_matrix, matmul, matmul_transposed, row_sum
from rnmf.kernels.compiling import NO, kernel
from rnmf.kernels.layout import COLUMNS, ROWS, padded_length
from rnmf.kernels.passes import as_panel, sweep_panel
from rnmf.kernels.scratch import GRAM, LEFT, NUMERATOR, OTHER_GRAM, RIGHT
from rnmf.kernels.simd.panels import Panel, scratch_panel, window
from rnmf.kernels.steps import extrapolate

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
    scratch: Panel, left: Panel, right: Panel, axes: Panel, points: Panel, rounds: int, most: float
) -> None:
    """Fit `left.T @ right` to `axes.T @ points` by HALS, without forming either.

    The number of rounds is even. Their momentum grows to `most`.
    """
    rank, known = left.shape[0], (as_panel(axes), as_panel(points))
    current = as_panel(left), as_panel(right)
    trial = (
        scratch_panel(scratch, LEFT, rank, left.shape[1]),
        scratch_panel(scratch, RIGHT, rank, right.shape[1]),
    )
    gram = scratch_panel(scratch, GRAM, rank, padded_length(rank))
    overlaps = scratch_panel(scratch, OTHER_GRAM, rank, padded_length(rank))
    for step in range(rounds):
        for side in range(2):
            extrapolate(trial[side], current[side], min(step / (step + 3), most), NO)
        for side in (COLUMNS, ROWS):
            mine, other = trial[side], trial[1 - side]
            products = scratch_panel(scratch, NUMERATOR, rank, mine.shape[1])
            matmul_transposed(overlaps, other, known[1 - side])
            matmul(products, overlaps, known[side], NO)
            gram_matrix(gram, other)
            for _ in range(BASIS_SWEEPS if side == ROWS else 1 if step else FIRST_SWEEPS):
                sweep_panel(mine, products, gram, scratch)
        current, trial = trial, current
