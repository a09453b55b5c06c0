"""Seeded inputs of stated shapes."""

from functools import cache

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay

import rnmf


@cache
def city(regions=234, rows=144, columns=365):
    """Poisson counts scaled to a mean near 1, on a random map. The default is the paper's size."""
    rng = np.random.default_rng(0)
    basis = rng.gamma(1, size=(rows, 8))
    counts = np.empty((regions, rows, columns), np.float32)
    for region in counts:
        own = basis * rng.gamma(10, 0.1, basis.shape)
        region[:] = rng.poisson(own @ rng.gamma(1, rng.gamma(2), size=(8, columns)))
    corners = Delaunay(rng.random((regions, 2))).simplices
    edges = np.vstack([corners[:, :2], corners[:, 1:], corners[:, ::2]]).tolist()
    counts /= 2 ** round(np.log2(counts.mean()))
    return counts, rnmf.Graph.of(edges)


@cache
def shop(members=5000, items=7000, density=0.03):
    """Sparse purchases, with the totals and membership of twelve groups."""
    rng = np.random.default_rng(0)
    purchases = sparse.random_array((members, items), density=density, rng=rng, format="csr")
    purchases.data = 1 + rng.poisson(1, purchases.nnz).astype(np.float32)
    membership = np.eye(12)[rng.integers(12, size=members)]
    return purchases, rng.poisson(4 * membership.T @ purchases), membership
