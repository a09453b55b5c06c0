"""Reading cells from a region's matrix, whether it is dense or sparse."""

from typing import Literal

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix

Absent = Literal["zero", "missing"]
"""What a cell that a sparse matrix does not store means."""


def to_dense(matrix: Matrix, absent: Absent) -> Floats:
    """Give every cell, with NaN for the missing ones."""
    if isinstance(matrix, np.ndarray):
        return matrix
    stored = matrix.tocoo()
    cells = np.full(matrix.shape, 0.0 if absent == "zero" else np.nan)
    cells[stored.row, stored.col] = stored.data
    return cells


def with_absent_marked(matrix: Matrix, absent: Absent, listed_only: bool) -> Matrix:
    """Give a matrix that lists its observed cells if `listed_only`, and else has NaN in holes."""
    if isinstance(matrix, np.ndarray):
        if not listed_only:
            return matrix
        places = np.nonzero(~np.isnan(matrix))
        return sparse.csr_array((matrix[places], places), matrix.shape)
    if absent == "zero" or listed_only:
        return matrix
    cells, dense = matrix.tocoo(), np.full(matrix.shape, np.nan, dtype=matrix.dtype)
    dense[cells.coords] = cells.data
    return dense


def stored_places(matrix: sparse.csr_array) -> Integers:
    """Give the row-major position of each stored entry, ascending."""
    height, width = matrix.shape
    row_starts = np.arange(height, dtype=np.int64) * width
    places: Integers = np.repeat(row_starts, np.diff(matrix.indptr)) + matrix.indices
    return places


def values_at(matrix: Matrix, places: Integers, absent: float) -> Floats:
    """Read cells by row-major position, as float64."""
    if isinstance(matrix, np.ndarray):
        return matrix[np.divmod(places, matrix.shape[1])].astype(np.float64)
    entries, found = find_places(stored_places(matrix), places)
    values = np.full(len(places), absent)
    values[found] = matrix.data[entries[found]]
    return values


def find_places(stored: Integers, places: Integers) -> tuple[Integers, np.typing.NDArray[np.bool_]]:
    """Give where each place is or would go among the stored ones, and whether it is there."""
    entries = np.searchsorted(stored, places)
    return entries, np.append(stored, -1)[entries] == places
