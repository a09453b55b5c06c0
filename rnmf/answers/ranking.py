"""The highest cells in each row of a product that is too large to hold."""

import numpy as np
from scipy import sparse

from rnmf.arrays import Floats, Integers, Matrix

BLOCK_CELLS = 2**20


def top_items(
    members: Floats, items: Floats, count: int, bought: Matrix | None = None
) -> tuple[Integers, Floats]:
    """Give the positions and values of each row's `count` highest cells of `members @ items`.

    `members` is N x K, `items` is K x M, and both results are N x min(count, M), best first.
    Cells that are positive in `bought` are left out. A row that runs out ends in position -1.
    """
    count = min(count, items.shape[1])
    positions = np.empty((len(members), count), np.int64)
    values = np.empty((len(members), count), np.result_type(members, items))
    step = max(1, BLOCK_CELLS // items.shape[1])
    for start in range(0, len(members), step):
        block = slice(start, start + step)
        scores = members[block] @ items
        if bought is not None:
            taken = bought[block] > 0
            scores[taken.nonzero() if sparse.issparse(taken) else taken] = -np.inf
        best = np.sort(np.argpartition(scores, -count, axis=1)[:, -count:], axis=1)
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
        positions[block] = np.take_along_axis(best, order, axis=1)
        values[block] = np.take_along_axis(scores, positions[block], axis=1)
    positions[values == -np.inf] = -1
    return positions, values
