"""A counter's glitches: a few cells far above all the others of their region."""

import math

import numpy as np

from rnmf.core.arrays import Floats, Matrix

SPIKE_SHARE, SPIKE_HEIGHT = 0.01, 10
"""A spike is this many times as high as all but this share of its region's non-zero cells."""
UNEVEN = 3
"""Spikes are looked for where those cells' mean square is this many times their squared mean."""


def may_have_spikes(nonzero: int, total: float, square_sum: float) -> bool:
    return square_sum * nonzero > UNEVEN * total**2


def find_ceiling(values: Floats, nonzero: int) -> float:
    """Give the height at which to cut the spikes among these values, or infinity."""
    most = math.ceil(SPIKE_SHARE * nonzero)
    if np.count_nonzero(values > values.max() / SPIKE_HEIGHT) > most:
        return np.inf
    return float(np.partition(values, -most - 1)[-most - 1])


def cut_spikes(matrix: Matrix) -> Matrix:
    """Missing cells stay missing."""
    cells = matrix if isinstance(matrix, np.ndarray) else matrix.data
    values = cells[cells > 0].astype(np.float64)
    if not may_have_spikes(len(values), values.sum(), np.square(values).sum()):
        return matrix
    return cut_at(matrix, find_ceiling(values, len(values)))


def cut_at(matrix: Matrix, ceiling: float) -> Matrix:
    """Lower the cells above the ceiling, in a copy."""
    if ceiling == np.inf:
        return matrix
    cut = matrix.copy()
    cells = cut if isinstance(cut, np.ndarray) else cut.data
    cells[cells > ceiling] = ceiling
    return cut
