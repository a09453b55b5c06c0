"""Which items are bought by the same members."""

import numpy as np
from scipy import linalg, sparse

from rnmf.core.arrays import Floats
from rnmf.core.shop import Scale, Together
from rnmf.shop.purchases import OLD_WEIGHT, Purchases

MOST_ITEMS = 2500
"""The bound on the one items x items matrix. Those with the most buyers take part."""
SOURCES = 400
"""The weights kept for each item."""
RIDGE = 400
TIMES_POWER = 0.25
"""That an item was bought says more than how often."""
BIG_BUYER_POWER = -0.25
"""Whoever buys nearly everything says little about what goes together."""
BASKET_HALF_LIFE = 0.2
"""As a share of the period."""
DENSE_FROM = 0.02
"""Above this share of stored cells, dense products are the faster."""
MEMBERS_AT_ONCE = 2048


def fit_together(members: Purchases) -> Together:
    """Regress each item on the others, over the members (EASE; Steck, 2019).

    For X of members x P items, W minimises |X - X W|² + ridge |W|² with a zero diagonal. With
    S = (X'X + ridge I)⁻¹, W[i, j] = -S[i, j] / S[j, j]. Each column keeps its largest weights.
    """
    buyers = members.buyers
    items = np.argsort(-buyers, kind="stable")[:MOST_ITEMS]
    # An item with one buyer would only spell out that member's basket.
    items = np.sort(items[buyers[items] > 1])
    if len(items) < 2:
        return Together(items[:0], np.zeros((0, 1), np.int16), np.zeros((0, 1), np.float32))
    baskets = members.as_matrix(members.times**TIMES_POWER)[:, items]
    sizes = baskets.power(2).sum(axis=1).clip(1)
    baskets.data *= np.repeat((sizes / sizes.mean()) ** BIG_BUYER_POWER, np.diff(baskets.indptr))
    gram = _multiply_by_itself(baskets)
    gram[np.diag_indices_from(gram)] += RIDGE
    weights = linalg.inv(gram, overwrite_a=True, check_finite=False, assume_a="pos")
    weights /= -weights.diagonal()[:, None].copy()
    np.fill_diagonal(weights, 0)
    kept = min(SOURCES, len(items))
    sources = np.sort(np.argpartition(np.abs(weights), -kept, axis=1)[:, -kept:], axis=1)
    return Together(items, sources.astype(np.int16), np.take_along_axis(weights, sources, axis=1))


def weigh_baskets(members: Purchases, together: Together, scale: Scale) -> sparse.csr_array:
    """Give members x P: what each has bought, with the recent purchases counting most."""
    weights = members.times**TIMES_POWER
    recent = members.fade(scale.last_day, BASKET_HALF_LIFE * scale.days)
    if recent is not None:
        weights = weights * (OLD_WEIGHT + (1 - OLD_WEIGHT) * recent.clip(max=1))
    return members.as_matrix(weights)[:, together.items]


def spread_weights(together: Together) -> Floats:
    """Give W, P x P, from sources to the items that they predict."""
    count = len(together.items)
    weights = np.zeros((count, count), np.float32)
    weights[together.sources, np.arange(count)[:, None]] = together.weights
    return weights


def _multiply_by_itself(baskets: sparse.csr_array) -> Floats:
    height, width = baskets.shape
    if baskets.nnz < DENSE_FROM * height * width:
        return np.asarray((baskets.T @ baskets).toarray())
    gram = np.zeros((width, width), np.float32)
    for first in range(0, height, MEMBERS_AT_ONCE):
        block = baskets[first : first + MEMBERS_AT_ONCE].toarray()
        gram += block.T @ block
    return gram
