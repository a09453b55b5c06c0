"""Counting a region's cells and copying them for the other kernels, each in a single pass."""

from typing import Any

import numpy as np

from rnmf.kernels.compiling import kernel, reordering_inner


@kernel
def survey_cells(column_sums: Any, cells: Any) -> tuple[float, int, int]:
    """Add up each column's known cells. Give the total, and how many are positive, and NaN."""
    positive = missing = 0
    for i in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            value = cells[i, j]
            column_sums[j] += value if value > 0 else 0.0
            positive += value > 0
            missing += value != value
    return _add_up(column_sums), positive, missing


@kernel
def survey_entries(column_sums: Any, columns: Any, values: Any) -> tuple[float, int, int]:
    """The same for the entries of a sparse matrix."""
    positive = missing = 0
    for e in range(len(values)):
        value = values[e]
        column_sums[np.uint32(columns[e])] += value if value > 0 else 0.0
        positive += value > 0
        missing += value != value
    return _add_up(column_sums), positive, missing


@kernel
def copy_cells(out: Any, cells: Any, first: int, width: int, gain: float) -> float:
    """Copy columns from `first` on, times `gain` and with 0 for NaN. Give their sum of squares."""
    square_sum = 0.0
    for i in range(cells.shape[0]):
        for j in range(width):
            value = cells[i, np.uint64(first + j)]
            out[i, j] = gain * value if value > 0 else 0.0
        square_sum += _sum_squares(out, i)
    return square_sum


@reordering_inner
def _add_up(values: Any) -> float:
    result = 0.0
    for j in range(len(values)):
        result += values[j]
    return result


@reordering_inner
def _sum_squares(cells: Any, i: int) -> float:
    result = 0.0
    for j in range(cells.shape[1]):
        result += np.float64(cells[i, j]) * np.float64(cells[i, j])
    return result
