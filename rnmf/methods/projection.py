"""Weights for new columns on a fixed basis."""

import numpy as np

from rnmf.arrays import Floats, Integers, Matrix
from rnmf.dataset import Absent
from rnmf.engine.training import with_absent_marked
from rnmf.kernels.projection import project_columns
from rnmf.params import Loss

CELLS_AT_ONCE = 2**22


def project(basis: Floats, matrix: Matrix, loss: Loss, absent: Absent = "zero") -> Floats:
    """Give the weights (rank x columns) with which `basis` (rows x rank) best fits `matrix`.

    A column with nothing observed gets zeros.
    """
    (height, rank), width = basis.shape, matrix.shape[1]
    sums = np.maximum(basis.sum(axis=0, dtype=np.float64), 1e-300)
    unit = np.ascontiguousarray(basis / sums)
    gram, space, out = unit.T @ unit, np.empty((rank + 3, rank)), np.zeros((width, rank))
    listed = absent == "zero" and not isinstance(matrix, np.ndarray)
    step = width if listed else max(CELLS_AT_ONCE // height, 1)
    for first in range(0, width, step):
        part = matrix if step >= width else matrix[:, first : first + step]
        cells = _by_column(with_absent_marked(part, absent, listed_only=False))
        project_columns(out[first : first + step], unit, gram, *cells, loss == "kl", space)
    return np.asarray((out / sums).T)


def _by_column(matrix: Matrix) -> tuple[Integers, Integers, Floats]:
    """Give the column starts, rows and values of the cells that are not zero."""
    if isinstance(matrix, np.ndarray):
        columns, rows = np.nonzero(matrix.T)
        starts = np.searchsorted(columns, np.arange(matrix.shape[1] + 1))
        values = matrix[rows, columns]
    else:
        cells = matrix.tocsc()
        starts, rows, values = cells.indptr, cells.indices, cells.data
    return starts.astype(np.int64), rows.astype(np.int64), values.astype(np.float64)
