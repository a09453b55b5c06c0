"""Each shopper's mix of fixed segments."""

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats
from rnmf.shop.purchases import TINY, to_shares

MEMBER_PRIOR = 6.0
"""A member's group counts for as much as this many items of their own."""
FOLDING_STEPS = 30


def predict_entries(bought: sparse.csr_array, mixes: Floats, patterns: Floats) -> Floats:
    """Give `mixes @ patterns` at the stored cells of `bought`."""
    from rnmf.kernels.entries import multiply_at_entries  # Reading a model needs no Numba.

    fits = np.full(bought.nnz, TINY, np.float32)
    if bought.nnz:
        factors = (np.ascontiguousarray(each, np.float32) for each in (mixes, patterns.T))
        multiply_at_entries(fits, bought.indptr.astype(np.int64), bought.indices, *factors)
    return fits


def divide_entries(bought: sparse.csr_array, fits: Floats) -> sparse.csr_array:
    return sparse.csr_array((bought.data / fits, bought.indices, bought.indptr), bought.shape)


def fold_in(
    bought: sparse.csr_array, patterns: Floats, priors: Floats, steps: int = FOLDING_STEPS
) -> Floats:
    """Give the likeliest mixes, shoppers x K. A short history stays near its prior."""
    mixes, columns = priors, np.ascontiguousarray(patterns.T)
    for _ in range(steps):
        ratios = divide_entries(bought, predict_entries(bought, mixes, patterns))
        mixes = to_shares(mixes * (ratios @ columns) + MEMBER_PRIOR * priors)
    return mixes


def place_priors(belonging: sparse.csr_array, priors: Floats) -> Floats:
    """Give each member the prior of their groups. The last of `priors` is for those in none."""
    outside = (1 - belonging.sum(axis=1)).clip(0)
    return to_shares(belonging @ priors[:-1] + np.outer(outside, priors[-1])).astype(np.float32)


def share_out(membership: sparse.csr_array) -> sparse.csr_array:
    """Give members x groups with no row summing to more than 1."""
    return sparse.csr_array(membership / membership.sum(axis=1).clip(1)[:, None])
