"""Each member's best items, without forming members x items, and their recall."""

from typing import Any

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.matrices import values_at
from rnmf.evaluation.holdout import HeldOut

BLOCK_CELLS = 2**20
LISTED_AT_ONCE = 2**22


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


def recall_scores(
    held: HeldOut, training: Matrix, basis: Floats, weights: Floats, count: int
) -> dict[str, Any]:
    """Give the share of a row's new purchases among its top `count`, averaged over rows.

    What a row bought in training is neither recommended nor looked for. With no new purchase
    to find, the recall is None. For cells that are `marked` there is no such score.
    """
    if held.marked:
        return {}
    width = training.shape[1]
    places = (held.rows * width + held.columns)[held.values > 0]
    places = places[~(values_at(training, places, 0.0) > 0)]
    rows, wanted = np.unique(places // width, return_counts=True)
    found = np.empty(len(rows))
    step = max(1, LISTED_AT_ONCE // min(count, width))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        items, _ = top_items(basis[block], weights, count, training[block])
        hits = np.isin(block[:, None] * width + items, places) & (items >= 0)
        found[start : start + step] = hits.sum(axis=1)
    return {"recall": float(np.mean(found / wanted)) if len(rows) else None, "recall_at": count}
