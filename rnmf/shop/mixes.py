"""Each shopper's mix of fixed segments."""

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats, Integers
from rnmf.shop.purchases import to_shares

MEMBER_PRIOR = 6.0
"""A member's group counts for as much as this many items of their own."""
FOLDING_STEPS = 30


class Cells:
    """Sums over the stored cells of shoppers x items, for one set of K x items `patterns`."""

    def __init__(self, patterns: Floats) -> None:
        self._rank, self._columns = len(patterns), _widen(patterns.T)

    def predict(self, bought: sparse.csr_array, mixes: Floats) -> Floats:
        """Give `mixes @ patterns` at the stored cells of `bought`."""
        from rnmf.kernels.entries import multiply_at_entries  # Reading a model needs no Numba.

        fits = np.empty(bought.nnz, np.float32)
        multiply_at_entries(fits, *_layout(bought), _widen(mixes), self._columns)
        return fits

    def divide(self, bought: sparse.csr_array, mixes: Floats) -> tuple[Floats, Floats]:
        """With Q as `bought` over the fit, give `Q patterns'` and `mixes' Q`."""
        from rnmf.kernels.entries import spread_ratios

        ratios, wide = (bought.data / self.predict(bought, mixes)).astype(np.float32), _widen(mixes)
        sums = np.zeros(wide.shape, np.float32), np.zeros(self._columns.shape, np.float32)
        spread_ratios(*sums, ratios, *_layout(bought), wide, self._columns)
        return sums[0][:, : self._rank], sums[1][:, : self._rank].T


def fold_in(
    bought: sparse.csr_array, patterns: Floats, priors: Floats, steps: int = FOLDING_STEPS
) -> Floats:
    """Give the likeliest mixes, shoppers x K. A short history stays near its prior."""
    if not bought.nnz:
        return to_shares(priors)
    items, places = np.unique(bought.indices, return_inverse=True)
    bought = sparse.csr_array((bought.data, places, bought.indptr), (len(priors), len(items)))
    mixes, cells = priors, Cells(patterns[:, items])
    for _ in range(steps):
        mixes = to_shares(mixes * cells.divide(bought, mixes)[0] + MEMBER_PRIOR * priors)
    return mixes


def place_priors(belonging: sparse.csr_array, priors: Floats) -> Floats:
    """Give each member the prior of their groups. The last of `priors` is for those in none."""
    outside = (1 - belonging.sum(axis=1)).clip(0)
    return to_shares(belonging @ priors[:-1] + np.outer(outside, priors[-1])).astype(np.float32)


def share_out(membership: sparse.csr_array) -> sparse.csr_array:
    """Give members x groups with no row summing to more than 1."""
    return sparse.csr_array(membership / membership.sum(axis=1).clip(1)[:, None])


def _layout(bought: sparse.csr_array) -> tuple[Integers, Integers]:
    return bought.indptr.astype(np.int64), bought.indices.astype(np.int32, copy=False)


def _widen(factor: Floats) -> Floats:
    from rnmf.kernels.scratch import pad_rows

    return pad_rows(factor)
