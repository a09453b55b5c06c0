"""Which items turn up in the same basket more often than chance would have them.

A member's basket is their lines of one day or, with no dates, all their lines. Anonymous lines are
known by group and day, so there a basket is several shoppers', which still holds each one's pairs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.shop.purchases import FEWEST_WITNESSES, MARKED_LIFT, Purchases, find_positions

MOST_ITEMS = 2500
"""The bound on every items x items matrix."""
SMALL_BASKET = 3
"""A basket weighs one over its size, with this added, so that each counts about the same."""
LINES_POWER = 0.75
SPELL_DAYS, MOST_SPELLS = 2, 256
"""Baskets are compared within short spells, or items promoted in one week would seem related."""
LEAST_VARIANCE = 0.1
DENSE_FROM = 0.1
"""Above this share of stored cells, dense products are the faster."""
ROWS_AT_ONCE = 2048


class Pairs(NamedTuple):
    covariance: Floats
    """P x P, summed over the baskets."""
    baskets: int

    @property
    def scales(self) -> Floats:
        """What turns a covariance into a correlation, for each item of a pair."""
        return np.asarray((self.covariance.diagonal().clip(0) + LEAST_VARIANCE) ** -0.5)


class Shelf(NamedTuple):
    """The P items whose pairs are counted."""

    items: Integers
    reach: Floats
    members: Purchases
    anonymous: Pairs | None
    shared: Floats
    """P x P: how many members bought both."""
    shoppers: int
    """How many members bought anything."""

    def confirm(self, sources: Integers) -> NDArray[np.bool_]:
        """Tell, for each item's row of `sources`, whose buyers plainly buy it more than others."""
        both, buyers = np.take_along_axis(self.shared, sources, axis=1), self.shared.diagonal()
        needed = buyers[sources] * (MARKED_LIFT / max(self.shoppers, 1) * buyers[:, None])
        return np.asarray(both >= needed.clip(FEWEST_WITNESSES))


def choose_shelf(members: Purchases, anonymous: Purchases, reach: Floats) -> Shelf:
    """Take the items that reach the most shoppers. Undated totals hold no baskets."""
    # An item with one buyer would only spell out that member's basket.
    known = members.buyers > 1
    if anonymous.timeline:
        known |= anonymous.by_item(anonymous.times) > 1
    items = np.argsort(-reach * known, kind="stable")[:MOST_ITEMS]
    items = np.sort(items[known[items] & (np.count_nonzero(known) > 1)])
    shoppers = int(np.count_nonzero(members.breadths))
    if (members.buyers[items] == 1).any():
        members = members.of_items(members.buyers > 1)
    pairs = count_pairs(anonymous, items) if anonymous.timeline and len(items) else None
    shared = multiply_by_itself(members.as_matrix(np.ones(len(members.times)))[:, items])
    return Shelf(items, reach[items], members, pairs, shared, shoppers)


def count_pairs(purchases: Purchases, items: Integers) -> Pairs:
    """Give R'R, where R is each basket less its size times the shares of its spell."""
    baskets, spells = _list_baskets(purchases, items)
    sizes = baskets.sum(axis=1, dtype=np.float64)
    weights = (sizes + SMALL_BASKET) ** -0.5
    baskets.data *= np.repeat(weights.astype(np.float32), np.diff(baskets.indptr))
    sizes *= weights
    sizes /= np.sqrt(np.bincount(spells, sizes**2)).clip(1e-9)[spells]
    layout = spells, np.arange(len(spells))
    shape = spells.max(initial=0) + 1, len(spells)
    usual = (sparse.csr_array((sizes, layout), shape, np.float32) @ baskets).toarray()
    covariance = multiply_by_itself(baskets).T
    covariance = linalg.blas.sgemm(-1, usual, usual, 1, covariance, trans_a=1, overwrite_c=1).T
    return Pairs(covariance, int(np.count_nonzero(sizes)))


def multiply_by_itself(rows: sparse.csr_array) -> Floats:
    """Give X'X as a dense matrix."""
    from rnmf.kernels.pairs import add_pair_products

    height, width = rows.shape
    gram = np.zeros((width, width), np.float32)
    if rows.nnz < DENSE_FROM * height * width:
        add_pair_products(gram, _unpack(rows.tocsc()), _unpack(rows))
        return gram
    for first in range(0, height, ROWS_AT_ONCE):
        block = rows[first : first + ROWS_AT_ONCE].toarray()
        gram += block.T @ block
    return gram


def _unpack(matrix: sparse.csr_array | sparse.csc_array) -> tuple[Integers, Integers, Floats]:
    """Unsigned, so that the kernel has no negative positions to allow for."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


def _list_baskets(purchases: Purchases, items: Integers) -> tuple[sparse.csr_array, Integers]:
    """Give baskets x `items`, and each basket's spell."""
    if not (timeline := purchases.timeline):
        baskets = purchases.as_matrix(np.ones(len(purchases.times)))[:, items]
        return baskets, np.zeros(baskets.shape[0], np.int64)
    columns = find_positions(items, len(purchases.buyers))[timeline.columns]
    kept, ages = np.flatnonzero(columns >= 0), timeline.days - timeline.days.min()
    # Only days with sales are counted, so that a stray date does not lengthen the spells.
    numbers = np.cumsum(np.bincount(ages) > 0) - 1
    days = int(numbers[-1]) + 1
    keys = timeline.rows[kept].astype(np.int64) * days + numbers[ages[kept]]
    keys, basket_of = np.unique(keys, return_inverse=True)
    cells = timeline.lines[kept] ** LINES_POWER, (basket_of, columns[kept])
    spells = keys % days // max(SPELL_DAYS, -(-days // MOST_SPELLS))
    return sparse.csr_array(cells, (len(keys), len(items)), np.float32), spells
