"""Each member's best items, without forming members x items, and how good such lists are."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers, Matrix
from rnmf.core.matrices import values_at
from rnmf.evaluation.holdout import HeldOut

BLOCK_CELLS = 2**20
LISTED_AT_ONCE = 2**22
MEMBERS_AT_ONCE = 256
NDCG_AT = 10
BUY_AGAIN_PRIOR = 30
"""Buy-again adds this many purchases, spread as the shop's are, to each member's own."""

Ranker = Callable[[Integers, int, bool], Integers]
"""From rows, a length and whether bought items may be listed, to each row's items, best first.

A list that runs out ends in -1.
"""


def highest_cells(scores: Floats, count: int) -> tuple[Integers, Floats]:
    """Give the positions and values of each row's `count` highest cells, the highest first."""
    best = np.sort(np.argpartition(scores, -count, axis=1)[:, -count:], axis=1)
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
    positions = np.take_along_axis(best, order, axis=1)
    return positions, np.take_along_axis(scores, positions, axis=1)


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
        positions[block], values[block] = highest_cells(scores, count)
    positions[values == -np.inf] = -1
    return positions, values


def rank_by_factors(basis: Floats, weights: Floats, training: Matrix) -> Ranker:
    def rank(rows: Integers, count: int, include_bought: bool) -> Integers:
        return top_items(basis[rows], weights, count, None if include_bought else training[rows])[0]

    return rank


def rank_by_sales(training: Matrix, sales: Floats, *, buy_again: bool) -> Ranker:
    """Offer the shop's best sellers to all or, for `buy_again`, each member's own first."""
    bought = sparse.csr_array(training, dtype=np.float64, copy=True)
    np.nan_to_num(bought.data, copy=False)
    unit = float(np.median(bought.data[bought.data > 0])) if bought.data.any() else 1.0
    shares, leaders = BUY_AGAIN_PRIOR * unit * sales / (sales.sum() or 1), np.argsort(-sales)

    def rank_block(own: sparse.csr_array, count: int, include_bought: bool) -> Integers:
        items = leaders[: count + np.diff(own.indptr).max()]
        items = np.union1d(items, own.indices) if buy_again and include_bought else items
        amounts = own[:, items].toarray()
        scores = shares[items] + buy_again * amounts
        scores = scores if include_bought else np.where(amounts > 0, -1.0, scores)
        places, values = highest_cells(scores, min(count, len(sales)))
        return np.where(values < 0, -1, items[places])

    def rank(rows: Integers, count: int, include_bought: bool) -> Integers:
        blocks = np.split(rows, range(MEMBERS_AT_ONCE, len(rows), MEMBERS_AT_ONCE))
        return np.vstack([rank_block(bought[block], count, include_bought) for block in blocks])

    return rank


def recall_scores(
    held: HeldOut, training: Matrix, basis: Floats, weights: Floats, count: int
) -> dict[str, Any]:
    """Give the recall of the factors' lists. For cells that are `marked` there is no such score."""
    if held.marked:
        return {}
    ranker = rank_by_factors(basis, weights, training)
    return {"recall": score_lists(held, training, ranker, count)["recall"], "recall_at": count}


def compare_offers(
    held: HeldOut, training: Matrix, sales: Floats, ranker: Ranker, count: int
) -> dict[str, Any]:
    """Give the model's recall, and a table that sets its scores beside the simple rules'.

    Lists that may hold bought items are scored only if any held-out purchase is a repeat.
    """
    if held.marked:
        return {}
    rankers = {
        "model": ranker,
        "best sellers": rank_by_sales(training, sales, buy_again=False),
        "buy again": rank_by_sales(training, sales, buy_again=True),
    }
    repeats = (values_at(training, _purchases(held, training), 0.0) > 0).any()
    table = [
        {
            "items": items,
            "ranking": name,
            **score_lists(held, training, rank, count, items == "all"),
        }
        for items in (("new", "all") if repeats else ("new",))
        for name, rank in rankers.items()
    ]
    return {"recall": table[0]["recall"], "recall_at": count, "offers": table}


def score_lists(
    held: HeldOut, training: Matrix, ranker: Ranker, count: int, include_bought: bool = False
) -> dict[str, Any]:
    """Give NDCG at 10 and recall at `count`, averaged over the rows that have something to find.

    Unless `include_bought`, what a row bought in training is neither listed nor looked for. With
    no such row, the scores are None.
    """
    width, places = training.shape[1], _purchases(held, training)
    if not include_bought:
        places = places[~(values_at(training, places, 0.0) > 0)]
    rows, wanted = np.unique(places // width, return_counts=True)
    if not len(rows):
        return {"members": 0, "ndcg": None, "recall": None}
    length, gains = max(count, NDCG_AT), 1 / np.log2(np.arange(NDCG_AT) + 2)
    found, gained = np.empty((2, len(rows)))
    step = max(1, LISTED_AT_ONCE // min(length, width))
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        items = ranker(rows[block], length, include_bought)
        hits = np.isin(rows[block, None] * width + items, places) & (items >= 0)
        found[block], gained[block] = hits[:, :count].sum(axis=1), hits[:, :NDCG_AT] @ gains[:width]
    ndcg = gained / gains.cumsum()[wanted.clip(max=NDCG_AT) - 1]
    return {
        "members": len(rows),
        "ndcg": float(ndcg.mean()),
        "recall": float(np.mean(found / wanted)),
    }


def _purchases(held: HeldOut, training: Matrix) -> Integers:
    return np.asarray((held.rows * training.shape[1] + held.columns)[held.values > 0])
