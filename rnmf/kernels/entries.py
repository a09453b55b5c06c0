"""Sums over the stored cells of a matrix in compressed rows, which `left @ right.T` is fitted to.

Both factors have a whole number of vectors in each row.
"""

from typing import Any

import numpy as np

from rnmf.kernels.compiling import kernel
from rnmf.kernels.simd.vectors import LANES, load, splat, store, total

LEAST_FIT = 1e-30


@kernel
def multiply_at_entries(out: Any, starts: Any, columns: Any, left: Any, right: Any) -> None:
    """Set `out` to the fit at each stored cell."""
    for row in range(len(left)):
        for entry in range(starts[row], starts[row + 1]):
            fit = load(left, row, 0) * load(right, columns[entry], 0)
            for k in range(LANES, left.shape[1], LANES):
                fit = fit + load(left, row, k) * load(right, columns[entry], k)
            out[entry] = total(fit) + LEAST_FIT


@kernel
def spread_ratios(
    to_left: Any, to_right: Any, ratios: Any, starts: Any, columns: Any, left: Any, right: Any
) -> None:
    """With Q the matrix of `ratios`, add `Q right` to `to_left` and `Q' left` to `to_right`."""
    for row in range(len(left)):
        for k in range(0, left.shape[1], LANES):
            mine, sums = load(left, row, k), load(to_left, row, k)
            for entry in range(starts[row], starts[row + 1]):
                ratio, column = splat(np.float32(ratios[entry])), columns[entry]
                sums = sums + ratio * load(right, column, k)
                store(to_right, column, k, load(to_right, column, k) + ratio * mine)
            store(to_left, row, k, sums)
