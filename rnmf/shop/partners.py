"""Each item's few close partners, such as its other flavours, which a ridge regression blurs."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.core.shop import Partners
from rnmf.shop.baskets import Pairs, Shelf, count_pairs
from rnmf.shop.purchases import TINY, Purchases, to_shares

PARTNERS = 10
STANDARD_ERRORS = 2.5
MARGIN = 0.1
"""About one shared basket, which is taken off every pair: between rare items it is mere luck."""
NEIGHBOURS = 8
CHANCE_KINSHIP = 0.005
"""Items of a like age have near codes, and are correlated up to about this much by that alone."""
KINSHIP_WEIGHT = 8
TIE_WEIGHT, FEW_ITEMS = 500, 10
"""A member's ties are weighed by the first, over their number of items plus the second."""
PARTNER_POWER = 0.6

HIDDEN_SHARE = 0.25
TRIED_MEMBERS = 512
NO_GAIN, CLEAR_GAIN = 0.025, 0.125
"""In log-likelihood per first purchase. Ties gain up to about 0.025 in groceries."""
UNTRIED_WEIGHT = 0.5
"""Where there are no dates to try them by."""


def find_partners(shelf: Shelf) -> Partners:
    """Find the surest pairs, and weigh them by how well they foretell members' first purchases."""
    from rnmf.kernels.pairs import keep_strongest_pairs  # Reading a model needs no Numba.

    items, reach, members, others = shelf.items, shelf.reach, shelf.members, shelf.anonymous
    partners, ties = (np.zeros((len(items), PARTNERS), kind) for kind in (np.int16, np.float32))
    if not len(items):
        return Partners(partners, ties, ties > 0, reach)
    pairs = count_pairs(members, items)
    if others:
        pairs = Pairs(pairs.covariance + others.covariance, pairs.baskets + others.baskets)
    kinship, scales = _measure_kinship(pairs), pairs.scales
    # A pair that one member alone bought would spell out their basket.
    np.copyto(pairs.covariance, others.covariance if others else 0, where=shelf.shared < 2)
    chance = float(STANDARD_ERRORS / np.sqrt(max(pairs.baskets, 1)))
    keep_strongest_pairs(partners, ties, pairs.covariance, scales, MARGIN, chance)
    found = Partners(partners, ties, shelf.confirm(partners), kinship)
    weight = _try_ties(spread_ties(found, reach), members, items)
    return found._replace(ties=weight * ties, kinship=weight * kinship)


def spread_ties(partners: Partners, reach: Floats) -> sparse.csr_array:
    """Give P x P: each item's ties to its partners, and to its neighbours in the list.

    The same correlation is a greater lift for an item that few buy.
    """
    count, width = partners.items.shape
    layout = partners.items.ravel(), np.arange(count + 1) * width
    ties = sparse.csr_array((partners.ties.ravel(), *layout), (count, count))
    for gap in np.flatnonzero(partners.kinship) + 1:
        kinship = [KINSHIP_WEIGHT * partners.kinship[gap - 1]] * 2
        ties = ties + sparse.diags_array(kinship, offsets=(-gap, gap), shape=ties.shape)
    scales = (count * to_shares(reach) + TINY) ** -0.5
    return sparse.csr_array(sparse.diags_array(scales) @ ties, dtype=np.float32)


def lift_by_ties(ties: sparse.csr_array, bought: sparse.csr_array) -> Floats:
    """Give members x P: the log of the lift from each item's ties to what the member bought."""
    weights = (TIE_WEIGHT / (np.diff(bought.indptr) + FEW_ITEMS)).astype(np.float32)
    tied = (ties @ bought.T.toarray("C")).T
    return np.asarray(np.log1p(np.multiply(tied, weights[:, None], order="C")))


def find_ties(
    partners: Partners, bought: sparse.csr_array, members: Integers, items: Integers
) -> tuple[Integers, NDArray[np.bool_], NDArray[np.bool_]]:
    """Give the member's item with the strongest tie to each, whether the two share baskets, and
    whether members' purchases confirm it.

    A partner goes before an item that is only listed nearby.
    """
    gaps, own = np.arange(1, len(partners.kinship) + 1), bought.toarray()
    sources = np.hstack([partners.items[items], items[:, None] + np.concatenate([gaps, -gaps])])
    inside = sources.clip(0, own.shape[1] - 1)
    votes = own[members[:, None], inside] * (inside == sources)
    votes *= np.hstack([partners.ties[items], np.tile(1e-9 * partners.kinship, (len(items), 2))])
    best = votes.argmax(axis=1)
    shared = best < partners.items.shape[1]
    confirmed = shared & partners.confirmed[items, best * shared]
    return sources[np.arange(len(best)), best], shared, confirmed


def _measure_kinship(pairs: Pairs) -> Floats:
    """Give the mean correlation of items that are 1, 2, ... places apart in the order of labels.

    Many shops give variants of a product near codes or names. Where they do not, this is zero.
    """
    scales, kinship = pairs.scales, np.zeros(NEIGHBOURS, np.float32)
    for gap in range(1, min(NEIGHBOURS + 1, len(scales))):
        found = pairs.covariance.diagonal(gap) * scales[gap:] * scales[:-gap]
        kinship[gap - 1] = found.mean() - STANDARD_ERRORS * found.std() / np.sqrt(len(found))
    return (kinship - CHANCE_KINSHIP).clip(0)


def _try_ties(ties: sparse.csr_array, members: Purchases, items: Integers) -> float:
    """Foretell the first purchases of the latest period from the members' earlier ones.

    Give a weight from 0 to 1, by how much better the ties do than the items' shares alone.
    """
    if not members.timeline:
        return UNTRIED_WEIGHT
    early = members.first_days <= members.timeline.day_at(1 - HIDDEN_SHARE)
    before, after = (
        members.as_matrix(kept.astype(np.float32))[:, items] for kept in (early, ~early)
    )
    tried = np.flatnonzero(before.sum(axis=1) * after.sum(axis=1))
    if not len(tried):
        return UNTRIED_WEIGHT
    tried, shares = tried[:: -(-len(tried) // TRIED_MEMBERS)], after.sum(axis=0)
    before, after = before[tried], after[tried]
    before.eliminate_zeros()
    logs, chances = PARTNER_POWER * lift_by_ties(ties, before), shares * (before.toarray() == 0)
    logs -= np.log((to_shares(chances) * np.exp(logs)).sum(axis=1, keepdims=True))
    gain = (after * logs).sum() / after.sum()
    return float(np.interp(gain, (NO_GAIN, CLEAR_GAIN), (0, 1)))
