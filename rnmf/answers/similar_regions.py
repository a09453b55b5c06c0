"""The regions whose fitted counts rise and fall most like a given region's."""

from typing import NamedTuple

import numpy as np
import polars as pl

from rnmf.answers.lookup import check_count
from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factorization
from rnmf.core.labels import Labels
from rnmf.core.writing import text
from rnmf.params import METHODS

FLAT = 1e-10
"""A fit whose variance is below this share of its mean square has no shape to compare."""
BATCH_VALUES = 250_000


class Fits(NamedTuple):
    """Some regions' factors, one region after the other."""

    bases: Floats
    weights: Floats


def similar_regions(model: Factorization, region: object, top: int) -> pl.DataFrame:
    """Correlate fitted cells, so that size does not count and a shared basis is no obstacle."""
    label = model.region_label(region)
    own = _stack(model, (label,))
    size = max(1, BATCH_VALUES // sum(each.size for each in own))
    others = tuple(other for other in model.regions if other != label)
    similarity = np.zeros(len(others))
    for at in range(0, len(others), size):
        batch = _stack(model, others[at : at + size])
        scale = _spread(own) * _spread(batch)
        covariance = _moments(own, batch)[0]
        np.divide(covariance, scale, out=similarity[at : at + size], where=scale > 0)
    neighbors: list[str] = []
    if model.graph and METHODS[model.method].graph_over == "regions":
        linked = model.graph.over(model.regions).adjacency[[model.region_positions[label]]].indices
        neighbors = [model.regions[at] for at in linked]
    return (
        pl.DataFrame({"region": text(others), "similarity": similarity.clip(-1, 1)})
        .sort("similarity", descending=True, maintain_order=True)
        .head(check_count(top))
        .select(
            "region",
            name=pl.col("region").replace(dict(model.display_names("region"))),
            similarity="similarity",
            neighbor=pl.col("region").is_in(neighbors),
        )
    )


def _stack(model: Factorization, labels: Labels) -> Fits:
    weights = [model.weights[label] for label in labels]
    if len(model.regions_by_columns) > 1:  # Only the regions' mean columns can be compared.
        weights = [each.mean(axis=1, keepdims=True, dtype=np.float64) for each in weights]
    bases = [model.basis[label] for label in labels]
    return Fits(np.array(bases, np.float64), np.array(weights, np.float64))


def _moments(first: Fits, second: Fits) -> tuple[Floats, Floats]:
    """Give the covariances and the mean products of fits' cells, without forming any."""
    cells = first.bases.shape[1] * first.weights.shape[2]
    by_row = first.bases.transpose(0, 2, 1) @ second.bases
    by_column = first.weights @ second.weights.transpose(0, 2, 1)
    product = (by_row * by_column).sum(axis=(1, 2)) / cells
    return product - _total(first) * _total(second) / cells**2, product


def _total(fits: Fits) -> Floats:
    return np.asarray((fits.bases.sum(axis=1) * fits.weights.sum(axis=2)).sum(axis=1))


def _spread(fits: Fits) -> Floats:
    variance, mean_square = _moments(fits, fits)
    return np.sqrt(np.where(variance > FLAT * mean_square, variance, 0.0))
