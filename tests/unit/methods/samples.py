"""Small seeded inputs for the methods' tests."""

import numpy as np

import rnmf

EDGES = [(0, 1), (1, 2), (0, 2), (2, 3), (3, 4)]
"""Over six regions: three colours, uneven degrees, and region 5 isolated."""

VARIANTS = [
    ("regional", "frobenius"),
    ("regional", "kl"),
    ("regional-classic", "frobenius"),
    ("regional-classic", "kl"),
    ("nmf", "frobenius"),
    ("nmf", "kl"),
    ("gnmf", "frobenius"),
    ("ntf", "frobenius"),
    ("ntf", "kl"),
    ("mixed-classic", "kl"),
    ("nmmf", "kl"),
]
DESCENDING = [variant for variant in VARIANTS if variant[0] != "regional-classic"]


def planted(regions=6, rows=23, columns=41, rank=3, seed=0, level=30.0):
    """A noise-free tensor of a known rank, with clearly different patterns."""
    rng = np.random.default_rng(seed)
    peaks = (np.arange(rank) + 0.5) * rows / rank
    basis = np.exp(-(((np.arange(rows)[:, None] - peaks) * 2 * rank / rows) ** 2)) + 0.02
    sizes, days = rng.uniform(0.3, 2, (regions, rank)), rng.gamma(2, 0.5, (columns, rank))
    return level * np.einsum("nk,ik,mk->inm", basis, sizes, days)


def counts(seed=0, missing=0.0, **shape):
    rng = np.random.default_rng(seed + 100)
    values = rng.poisson(planted(seed=seed, **shape)).astype(float)
    return np.where(rng.random(values.shape) < missing, np.nan, values)


def fit(method, loss, data, **params):
    """Fit any method to regions, supplying whatever else it needs.

    Methods for one matrix get the first region. Totals are made from `truth` if that is given.
    """
    truth = params.pop("truth", None)
    data = rnmf.Dataset.of(data)
    graph, count = None, len(data.regions)
    if method.startswith("regional"):
        graph = [edge for edge in EDGES if max(edge) < count]
    elif method == "gnmf":
        graph = [(at, at + 1) for at in range(data.widths[0] - 1)]
        params.setdefault("alpha", 1e-6)
    elif method in ("mixed", "mixed-classic", "nmmf"):
        first = data.matrices[0]
        data = rnmf.Dataset.of(first, absent=data.absent)
        membership = np.eye(2)[np.arange(len(data.rows)) % 2]
        if truth is None:
            truth = np.nan_to_num(first if isinstance(first, np.ndarray) else first.toarray())
        params["totals"] = 4 * membership.T @ truth.reshape(-1, *first.shape)[0]
        if method != "nmmf":
            params["membership"] = membership
    return rnmf.fit(data, graph, method, **({"loss": loss, "rank": 3} | params))


def reconstruction(model):
    return np.array([model.reconstruct(region) for region in model.regions], dtype=np.float64)


def relative_gap(found, expected):
    return np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected)


def assert_same_factors(first, second):
    assert first.history == second.history
    for region in first.regions:
        np.testing.assert_array_equal(first.basis[region], second.basis[region])
        np.testing.assert_array_equal(first.weights[region], second.weights[region])
