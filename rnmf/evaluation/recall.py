"""How many held-out purchases a model's recommendations find."""

from typing import Any

import numpy as np

from rnmf.answers.ranking import top_items
from rnmf.arrays import Floats, Matrix
from rnmf.evaluation.holdout import HeldOut, values_at

LISTED_AT_ONCE = 2**22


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
