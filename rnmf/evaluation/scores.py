"""Errors on held-out cells, as sums that add up over regions wherever those were fitted."""

from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from rnmf.core.arrays import Floats
from rnmf.core.loss import Loss, floor_rates
from rnmf.evaluation.holdout import HeldOut

BLOCKS = 64
"""Held-out cells fall into this many blocks, whose spread gives a paired standard error."""
GATHERED_AT_ONCE = 2**17
SUMS = ("cells", "weight", "squared", "absolute", "deviance", "log_likelihood")


def predict(held: HeldOut, basis: Floats, weights: Floats) -> Floats:
    """Give `basis @ weights` at the held-out cells alone, in float64."""
    by_row = np.ascontiguousarray(basis, dtype=np.float64)
    by_column = np.ascontiguousarray(weights.T, dtype=np.float64)
    predicted = np.empty(len(held.values))
    step = max(1, GATHERED_AT_ONCE // basis.shape[1])
    for start in range(0, len(predicted), step):
        part = slice(start, start + step)
        pairs = by_row.take(held.rows[part], axis=0), by_column.take(held.columns[part], axis=0)
        np.einsum("ck,ck->c", *pairs, out=predicted[part])
    return predicted


def error_sums(held: HeldOut, basis: Floats, weights: Floats) -> Floats:
    """Give one region's `SUMS` for a basis (N x K) and weights (K x M)."""
    predicted = predict(held, basis, weights)
    rates, errors = floor_rates(held.values, predicted, held.floor), held.values - predicted
    terms = (
        np.ones_like(errors),
        errors**2,
        np.abs(errors),
        Loss.KL.deviance(held.values, rates),
        xlogy(held.values, rates) - rates - gammaln(held.values + 1),
    )
    return np.array([len(errors), *(_weighted(held, term).sum() for term in terms)])


def scores(sums: Floats) -> dict[str, Any]:
    """Turn regions x `SUMS` into means for a cell. With no cell to score, they are None."""
    cells, weight, *totals = np.reshape(sums, (-1, len(SUMS))).sum(axis=0).tolist()
    squared, absolute, deviance, likelihood = (total / (weight or 1) for total in totals)
    means = {
        "rmse": squared**0.5,
        "mae": absolute,
        "poisson_deviance": deviance,
        "log_likelihood": likelihood,
    }
    return {"cells": int(cells), **(means if cells else dict.fromkeys(means))}


def block_losses(held: HeldOut, basis: Floats, weights: Floats, loss: Loss) -> Floats:
    """Give one region's squared error or Poisson deviance, summed within each of `BLOCKS`."""
    losses = loss.deviance(held.values, predict(held, basis, weights), held.floor)
    blocks = (13 * held.rows + held.columns) % BLOCKS
    return np.bincount(blocks, _weighted(held, losses), BLOCKS).astype(np.float64)


def _weighted(held: HeldOut, terms: Floats) -> Floats:
    if held.zero_weight == 1:
        return terms
    return np.where(held.values == 0, held.zero_weight * terms, terms)
