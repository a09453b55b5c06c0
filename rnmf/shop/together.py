"""Which items are bought by the same people."""

import numpy as np
from scipy import linalg, sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.shop import Scale, Together
from rnmf.shop.baskets import MOST_ITEMS, Shelf, multiply_by_itself
from rnmf.shop.purchases import OLD_WEIGHT, Purchases

PLACE_BITS = MOST_ITEMS.bit_length()
SOURCES = 800
"""The weights kept for each item."""
RIDGE, RIDGE_PAIRS, RIDGE_POWER = 700, 30_000, 0.2
"""The ridge at that many pairs of a member and an item, and how it grows with them."""
TIMES_POWER = 0.25
"""That an item was bought says more than how often."""
BIG_BUYER_POWER = -0.25
"""Whoever buys nearly everything says little about what goes together."""
ANONYMOUS_MEMBERS, HALFWAY_BASKETS = 280, 300
"""Anonymous lines count for up to this many members, and for half with that many baskets."""
WHOLE_INVERSE = 320
OFFERS_AT_ONCE = 1024
BASKET_HALF_LIFE = 0.2
"""As a share of the period."""


def fit_together(shelf: Shelf) -> Together:
    """Find the weights that predict each item from a member's others."""
    sources, weights = _keep_largest(
        _regress(shelf) if len(shelf.items) else np.zeros((0, 1), np.float32)
    )
    return Together(shelf.items, sources, weights, np.packbits(shelf.confirm(sources), axis=1))


def weigh_baskets(
    members: Purchases, together: Together, scale: Scale
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Give members x P twice: how lately each bought an item, and that times how often."""
    recent = members.fade(scale.last_day, BASKET_HALF_LIFE * scale.days)
    lately = np.ones(len(members.times))
    if recent is not None:
        lately = OLD_WEIGHT + (1 - OLD_WEIGHT) * recent.clip(max=1)
    often = lately * members.times**TIMES_POWER
    return members.as_matrix(lately)[:, together.items], members.as_matrix(often)[:, together.items]


def spread_weights(together: Together) -> Floats:
    """Give W, P x P, from sources to the items that they predict."""
    count = len(together.items)
    weights = np.zeros((count, count), np.float32)
    weights[together.sources, np.arange(count)[:, None]] = together.weights
    return weights


def find_sources(
    together: Together, baskets: sparse.csr_array, members: Integers, items: Integers
) -> Integers:
    """Give the member's item that speaks most for each, of those that the till confirms, or -1."""
    found, own = np.full(len(items), -1), baskets.toarray()
    for first in range(0, len(items), OFFERS_AT_ONCE):
        part = slice(first, first + OFFERS_AT_ONCE)
        targets, sources = items[part], together.sources[items[part]]
        votes = own[members[part, None], sources] * together.weights[targets]
        votes *= np.unpackbits(together.confirmed[targets], axis=1, count=sources.shape[1])
        best = np.arange(len(targets)), votes.argmax(axis=1)
        found[part] = np.where(votes[best] > 0, sources[best], -1)
    return found


def _regress(shelf: Shelf) -> Floats:
    """Regress each item on the others (EASE; Steck, 2019), and give a row of weights for each.

    For X of members x P items, W minimises |X - X W|² + ridge |W|² with a zero diagonal. With
    S = (X'X + ridge I)⁻¹, W[i, j] = -S[i, j] / S[j, j]. The correlations of anonymous baskets are
    added to X'X, as if they came from further members.
    """
    items, reach, members, others = shelf.items, shelf.reach, shelf.members, shelf.anonymous
    bought = members.as_matrix(members.times**TIMES_POWER)[:, items]
    sizes = bought.power(2).sum(axis=1).clip(1)
    bought.data *= np.repeat((sizes / sizes.mean()) ** BIG_BUYER_POWER, np.diff(bought.indptr))
    ridge = RIDGE * (max(bought.nnz, 1) / RIDGE_PAIRS) ** RIDGE_POWER
    if others is None and 2 * bought.shape[0] < len(items):
        # With few members it is quicker to invert among them (the Woodbury identity).
        dense = bought.toarray()
        root = linalg.cholesky(_add_ridge(dense @ dense.T, ridge), lower=True, check_finite=False)
        dense = linalg.solve_triangular(root, dense, lower=True, check_finite=False)
        inverse = _add_ridge(dense.T @ dense, -1)  # S times minus the ridge, which cancels.
    else:
        gram = _add_ridge(multiply_by_itself(bought), ridge)
        if others:
            worth = ANONYMOUS_MEMBERS * others.baskets / (others.baskets + HALFWAY_BASKETS)
            scales = (others.scales * np.sqrt(worth * reach)).astype(np.float32)
            gram += others.covariance * scales * scales[:, None]
        inverse = _invert(gram)
    inverse /= -inverse.diagonal()[:, None].copy()
    np.fill_diagonal(inverse, 0)
    return inverse


def _invert(gram: Floats) -> Floats:
    """Invert by halves. SciPy would hold the GIL throughout, and so stall the segments' fit."""
    if len(gram) <= WHOLE_INVERSE:
        return np.asarray(linalg.inv(gram, check_finite=False, assume_a="pos"))
    half = len(gram) // 2
    first, across = _invert(gram[:half, :half]), gram[:half, half:]
    solved = first @ across
    second = _invert(gram[half:, half:] - across.T @ solved)
    corner = -solved @ second
    return np.block([[first - corner @ solved.T, corner], [corner.T, second]])


def _add_ridge(square: Floats, ridge: float) -> Floats:
    square[np.diag_indices_from(square)] += ridge
    return square


def _keep_largest(weights: Floats) -> tuple[Integers, Floats]:
    """Give each row's largest weights, and their places. Half precision keeps the file small."""
    kept, places = min(SOURCES, weights.shape[1]), np.uint32(2**PLACE_BITS - 1)
    # A weight's last bits make way for its place, as partitioning is far quicker than argpartition.
    keys = np.abs(weights).view(np.uint32)
    keys &= ~places
    keys |= np.arange(weights.shape[1], dtype=np.uint32)
    keys.partition(-kept, axis=1)
    sources = np.sort((keys[:, -kept:] & places).astype(np.int16), axis=1)
    return sources, np.take_along_axis(weights, sources, axis=1).astype(np.float16)
