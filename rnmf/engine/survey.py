"""What one look at a region's training cells tells."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix

_NOWHERE = np.empty(0, dtype=np.int64)


class Survey(NamedTuple):
    shape: tuple[int, int]
    observed: int
    nonzero: int
    total: float
    column_sums: Floats

    @property
    def mean(self) -> float:
        return self.total / max(self.observed, 1)


def survey(matrix: Matrix, listed_only: bool) -> tuple[Survey, Matrix, tuple[Integers, Integers]]:
    """Give the survey, the matrix with zeros for its holes, and the holes' rows and columns."""
    holes = _NOWHERE, _NOWHERE
    if isinstance(matrix, np.ndarray):
        values = known = matrix
        column_sums = matrix.sum(axis=0, dtype=np.float64)
        if np.isnan(column_sums.sum()):
            holes = np.divmod(np.flatnonzero(np.isnan(matrix)), matrix.shape[1])
            values = known = np.fmax(matrix, 0)
            column_sums = known.sum(axis=0, dtype=np.float64)
    else:
        values, known = matrix.data, matrix
        kept = values >= 0 if listed_only else values > 0
        if not kept.all():
            cells, values = matrix.tocoo(), values[kept]
            known = sparse.csr_array((values, (cells.row[kept], cells.col[kept])), matrix.shape)
            if not listed_only:
                holes = cells.row[np.isnan(cells.data)], cells.col[np.isnan(cells.data)]
        column_sums = np.bincount(known.indices, values, matrix.shape[1]).astype(np.float64)
    height, width = map(int, matrix.shape)
    found = Survey(
        shape=(height, width),
        observed=values.size if listed_only else height * width - len(holes[0]),
        nonzero=int(np.count_nonzero(values > 0)),
        total=float(column_sums.sum()),
        column_sums=column_sums,
    )
    return found, known, holes
