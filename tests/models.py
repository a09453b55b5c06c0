"""Models built from known factors, so that their answers can be checked exactly."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from scipy import sparse

from rnmf import Dataset, Graph, Model
from rnmf.core.factorization import Factor
from rnmf.core.labels import ByLabel

HOURS = tuple(f"{hour:02}:00" for hour in range(24))
ZONES = ("10", "2", "007")


def dates(count, first=date(2024, 1, 1)):
    """Consecutive days, by default from a Monday."""
    return tuple(str(first + timedelta(days)) for days in range(count))


def model_of(data, bases, weights, method="regional", loss="kl", **fields):
    return Model(
        method=method,
        params={"rank": bases[0].shape[1], "loss": loss},
        rows=data.rows,
        columns=ByLabel(data.regions, data.columns),
        basis=ByLabel(data.regions, bases),
        weights=ByLabel(data.regions, weights),
        metrics={"converged": True},
        trace={"objective": [2.0, 1.0]},
        about=data.about,
        data=data,
        **fields,
    )


def town(change=None, *, store=np.asarray, absent="zero", about=None, loss="kl"):
    """Eight weeks of Poisson counts in three zones: mornings on working days, evenings at weekends.

    Zone "007" is quiet and lives at night. `change` edits the counts, zones x hours x days.
    """
    basis = np.exp(-0.5 * ((np.arange(24)[:, None] - [8, 20]) / 2.5) ** 2) + 0.02
    basis /= basis.sum(axis=0)
    week = np.array([[10, 10, 10, 10, 10, 2, 2], [2, 2, 2, 2, 2, 6, 6]], dtype=float)
    sizes = np.array([[400, 400], [100, 110], [2, 40]])
    weights = [size[:, None] * np.tile(week, 8) for size in sizes]
    counts = np.random.default_rng(0).poisson([basis @ each for each in weights]).astype(float)
    if change:
        change(counts)
    matrices = dict(zip(ZONES, map(store, counts), strict=True))
    data = Dataset.of(matrices, rows=HOURS, columns=dates(56), absent=absent)
    graph = Graph.of([("10", "007")]).over(ZONES)
    return model_of(replace(data, about=about or {}), [basis] * 3, weights, loss=loss, graph=graph)


def observed_only(matrix):
    """Store every observed cell, zeros too, and none of the missing ones."""
    seen = ~np.isnan(matrix)
    return sparse.csr_array((matrix[seen], seen.nonzero()), shape=matrix.shape)


def shop(store=sparse.csr_array):
    """Ann and Bob bake, and Cy and Di garden."""
    bought = [[4, 0, 1, 0, 0], [3, 2, 0, 0, 0], [0, 0, 0, 2, 0], [0, 0, 0, 1, 1]]
    members, items = ("ann", "bob", "cy", "di"), ("flour", "yeast", "salt", "seeds", "twine")
    data = Dataset.of(store(np.array(bought, dtype=float)), rows=members, columns=items)
    groups = ("young", "old")
    membership = Dataset.of([[1, 0], [0, 1], [1, 0], [0, 1]], rows=members[::-1], columns=groups)
    return model_of(
        replace(data, about={"names": {"column": {"yeast": "Dried yeast"}}}),
        [np.array([[0.5, 0], [0.5, 0], [0, 0.5], [0, 0.5]])],
        [np.array([[7.0, 2, 1, 0, 0], [0, 0, 0, 3, 1]])],
        method="mixed",
        factors={
            "groups": Factor(groups, np.array([[10.0, 1], [1, 10]])),
            "c": Factor(groups, np.array([2.0, 3])),
        },
        inputs={"membership": membership},
    )
