"""Products that visit listed cells only, at a cost of K for each.

They read the factors transposed, N x K and M x K, so that a cell needs one register or so of each.
"""

from typing import Any

import numpy as np

from rnmf.kernels.algebra import transpose
from rnmf.kernels.compiling import inner
from rnmf.kernels.layout import Listed
from rnmf.kernels.scratch import LEFT_BY_ROW, RIGHT_BY_ROW
from rnmf.kernels.simd.panels import Panel, scratch_panel
from rnmf.kernels.simd.vectors import LANES, load, splat, store, store_totals

ONE, TWO, THREE, FOUR = map(np.uint64, range(1, 5))
"""Unsigned, because Numba checks a signed index for being negative."""


@inner
def by_row(left: Panel, right: Panel, scratch: Panel) -> tuple[Panel, Panel]:
    """Transpose both factors into scratch space."""
    width = -(-left.shape[0] // LANES) * LANES
    left_rows = scratch_panel(scratch, LEFT_BY_ROW, left.shape[1], width)
    right_rows = scratch_panel(scratch, RIGHT_BY_ROW, right.shape[1], width)
    transpose(left_rows, left)
    transpose(right_rows, right)
    return left_rows, right_rows


@inner
def estimate_cells(out: Panel, cells: Listed, first: int, factors: tuple[Panel, Panel]) -> None:
    """Fill `out` with the fit at the listed cells from `first` on, and with 0 past their end."""
    rows, columns, _ = cells
    left, right = factors
    count = min(out.shape[1], len(rows) - first)
    for at in range(0, count, 4):
        # Lists are padded with the cell (0, 0), so reading past the end is safe.
        e = np.uint64(first + at)
        n0, n1, n2, n3 = rows[e], rows[e + ONE], rows[e + TWO], rows[e + THREE]
        m0, m1, m2, m3 = columns[e], columns[e + ONE], columns[e + TWO], columns[e + THREE]
        a = load(left, n0, 0) * load(right, m0, 0)
        b = load(left, n1, 0) * load(right, m1, 0)
        c = load(left, n2, 0) * load(right, m2, 0)
        d = load(left, n3, 0) * load(right, m3, 0)
        for k in range(LANES, left.shape[1], LANES):
            a += load(left, n0, k) * load(right, m0, k)
            b += load(left, n1, k) * load(right, m1, k)
            c += load(left, n2, k) * load(right, m2, k)
            d += load(left, n3, k) * load(right, m3, k)
        store_totals(out, at, a, b, c, d)
    for at in range(count, out.shape[1]):
        out[0, at] = 0


@inner
def scatter(
    sums: Panel, targets: Any, source: Panel, sources: Any, values: Panel, first: int
) -> None:
    """`sums[targets[e]] += values[e - first] * source[sources[e]]` for listed cells e."""
    count = min(values.shape[1], len(targets) - first)
    for k in range(0, sums.shape[1], LANES):
        for at in range(count):
            e = np.uint64(first + at)
            target = targets[e]
            term = splat(values[0, np.uint64(at)]) * load(source, sources[e], k)
            store(sums, target, k, load(sums, target, k) + term)
