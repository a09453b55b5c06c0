"""The regions whose fitted counts rise and fall most like a given region's."""

import numpy as np
import polars as pl

from rnmf.answers.lookup import check_count
from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factorization
from rnmf.core.writing import text
from rnmf.params import METHODS

FLAT = 1e-10
"""A fit whose variance is below this share of its mean square has no shape to compare."""


def similar_regions(model: Factorization, region: object, top: int) -> pl.DataFrame:
    """Correlate fitted cells, so that size does not count and a shared basis is no obstacle."""
    label = model.region_label(region)
    by_cell = len(model.regions_by_columns) == 1

    def factors(of: str) -> tuple[Floats, Floats]:
        weights = model.weights[of].astype(np.float64)
        # Without common columns, only the regions' mean columns can be compared.
        weights = weights if by_cell else weights.mean(axis=1, keepdims=True)
        return model.basis[of].astype(np.float64), weights

    own = factors(label)
    spread = _spread(own)
    others = [other for other in model.regions if other != label]
    similarity = np.zeros(len(others))
    for at, other in enumerate(map(factors, others)):
        if scale := spread * _spread(other):
            similarity[at] = np.clip(_moments(own, other)[0] / scale, -1, 1)
    neighbors: list[str] = []
    if model.graph and METHODS[model.method].graph_over == "regions":
        linked = model.graph.over(model.regions).adjacency[[model.region_positions[label]]].indices
        neighbors = [model.regions[at] for at in linked]
    return (
        pl.DataFrame({"region": text(others), "similarity": similarity})
        .sort("similarity", descending=True, maintain_order=True)
        .head(check_count(top))
        .select(
            "region",
            name=pl.col("region").replace(dict(model.display_names("region"))),
            similarity="similarity",
            neighbor=pl.col("region").is_in(neighbors),
        )
    )


def _moments(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[float, float]:
    """Give the covariance and the mean product of two fits' cells, without forming either."""
    cells = len(first[0]) * first[1].shape[1]
    product = float(np.vdot(first[0].T @ second[0], first[1] @ second[1].T)) / cells
    means = [float(h.sum(axis=0) @ u.sum(axis=1)) / cells for h, u in (first, second)]
    return product - means[0] * means[1], product


def _spread(fit: tuple[Floats, Floats]) -> float:
    variance, mean_square = _moments(fit, fit)
    return float(np.sqrt(variance)) if variance > FLAT * mean_square else 0.0
