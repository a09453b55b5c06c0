"""The reported errors of some cells, summed in float64."""

from typing import Any

import numpy as np

from rnmf.kernels.compiling import reordering_kernel
from rnmf.kernels.gradients import TINY
from rnmf.kernels.simd.vectors import LANES, load, log, maximum, splat, total


@reordering_kernel
def error_sums(values: Any, fits: Any, floor: float) -> tuple[float, float, float]:
    """Give the squared, absolute and KL errors. `values` is padded with zeros; `fits` need not be.

    Inside the logarithm a fit counts as at least `floor`, or as the value if that is less.
    """
    squared = absolute = divergence = 0.0
    ratios = np.ones((1, values.shape[1]), dtype=np.float32)
    for i in range(len(fits)):
        for j in range(fits.shape[1]):
            value, fit = np.float64(values[i, j]), fits[i, j]
            squared += (value - fit) ** 2
            absolute += abs(value - fit)
            rate = max(fit, min(value, floor))
            divergence += rate - value
            ratios[0, j] = values[i, j] / np.float32(rate + TINY)
        logs = splat(0)
        for j in range(0, values.shape[1], LANES):
            logs += load(values, i, j) * log(maximum(load(ratios, 0, j), TINY))
        divergence += total(logs)
    return squared, absolute, divergence


@reordering_kernel
def listed_fits(rows: Any, columns: Any, by_row: Any, by_column: Any) -> Any:
    """Give `by_row @ by_column.T` at some cells."""
    fits = np.empty(len(rows))
    for e in range(len(rows)):
        fit = 0.0
        for k in range(by_row.shape[1]):
            fit += by_row[rows[e], k] * by_column[columns[e], k]
        fits[e] = fit
    return fits
