"""Where a pattern is: each region's own counts, divided among the city-wide patterns.

Pattern k has a share of each of the city's cells, from its curve a_k and its weights b_k:

    share_k[n, m] = a_k[n] b_k[m] / sum_j a_j[n] b_j[m]

A region's amount of it is sum_nm Y[n, m] share_k[n, m]. That depends on when the region is busy and
not on its own factors, so two regions with the same counts have the same amounts.
"""

import numpy as np
from scipy import sparse

from rnmf.core.arrays import Floats
from rnmf.core.factorization import Factor, Factorization
from rnmf.core.matrices import to_dense
from rnmf.core.positions import locate

PRIOR_COUNTS = 30
"""A region's mix is shrunk as if it had this many more counts, mixed like the city's."""
MOST_CELLS_FORMED = 2**22
FLOOR = 1e-9
"""Of a factor's mean, so that a count where the city has no pattern still goes to some."""


def attribute_counts(model: Factorization, rows: Factor, columns: Factor) -> Floats:
    """Give regions x components in the data's units, from the fit's totals along two axes.

    The fit stands in for missing cells, and for all of them if the data is not at hand.
    """
    curves = _lift(rows.values / np.maximum(rows.values.sum(axis=0), 1e-300))
    amounts = np.zeros((len(model.regions), model.rank))
    if not columns.values.any():
        return amounts
    all_weights, unit = _lift(columns.values), np.inf
    for labels, regions in model.regions_by_columns.items():
        weights = all_weights[locate(labels, columns.labels)]
        formed = len(curves) * len(weights) <= MOST_CELLS_FORMED
        inverse = 1 / (curves @ weights.T) if formed else None
        for region in regions:
            at = model.region_positions[region]
            if inverse is not None:
                cells, least = fill_from_fit(model, region)
                amounts[at] = (curves * ((cells * inverse) @ weights)).sum(axis=0)
            else:
                amounts[at], least = _attribute_entries(model, region, curves, weights)
            unit = min(unit, least)
    sizes = amounts.sum(axis=1, keepdims=True)
    if unit == np.inf:
        unit = min(1.0, sizes.sum() / (len(curves) * model.column_starts[-1]))
    prior = PRIOR_COUNTS * unit * amounts.sum(axis=0) / (sizes.sum() or 1)
    return np.asarray((amounts + prior) * (sizes / np.maximum(sizes + prior.sum(), 1e-300)))


def _lift(factor: Floats) -> Floats:
    return np.asarray(factor + FLOOR * factor.mean(axis=0))


def _least_count(values: Floats) -> float:
    """The smallest value above 0 is one count, in whatever units the data has."""
    return float(np.min(values, where=values > 0, initial=np.inf))


def fill_from_fit(model: Factorization, region: str) -> tuple[Floats, float]:
    """Give a region's counts with the fit in its gaps, and the least count that was observed."""
    if model.data is None:
        return model.reconstruct(region), np.inf
    cells = to_dense(model.observed(region), model.absent)
    missing, least = np.isnan(cells), _least_count(cells)
    return np.where(missing, model.reconstruct(region), cells) if missing.any() else cells, least


def _attribute_entries(
    model: Factorization, region: str, curves: Floats, weights: Floats
) -> tuple[Floats, float]:
    """The same for a matrix too large to form: its listed counts, scaled to its fitted total."""
    fitted = model.weights[region].sum(axis=1, dtype=np.float64)
    if model.data is None:
        return fitted, np.inf
    cells, amounts = sparse.coo_array(model.observed(region)), np.zeros(model.rank)
    counted, step = np.flatnonzero(cells.data > 0), MOST_CELLS_FORMED // model.rank
    for part in np.split(counted, range(step, len(counted), step)):
        parts = curves[cells.row[part]] * weights[cells.col[part]]
        amounts += (cells.data[part] / parts.sum(axis=1)) @ parts
    return amounts * (fitted.sum() / (amounts.sum() or 1)), _least_count(cells.data)
