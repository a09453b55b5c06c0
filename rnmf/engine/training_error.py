"""The reported errors on the observed training cells, in float64."""

from typing import Any

import numpy as np

from rnmf.arrays import Floats
from rnmf.engine.packing import Listing, PackedRegion
from rnmf.engine.solver import Pair
from rnmf.evaluation.holdout import FLOOR_SHARE, HeldOut
from rnmf.evaluation.scores import predict

CELLS_AT_ONCE = 2**15


def training_sums(region: PackedRegion, pair: Pair) -> Floats:
    """Give the observed cells, their sum of squares, and the squared, absolute and KL errors."""
    basis, weights = pair[0].astype(np.float64), pair[1] / np.float64(region.scale)
    floor = FLOOR_SHARE * region.survey.mean / region.scale
    errors = np.zeros(3)
    for tile in region.tiles:
        part = weights[:, tile.columns]
        if tile.dense is not None:
            tile.dense[tile.holes.places] = 0
            step = max(CELLS_AT_ONCE // part.shape[1], 1)
            for first in range(0, len(basis), step):
                values = tile.dense[first : first + step, : part.shape[1]]
                errors += _errors(values, basis[first : first + step] @ part, floor)
        else:
            fits = _fits(tile.stored, basis, part)
            errors += _errors(tile.stored.values, fits, floor)
            if region.absent_weight == 1:
                whole = basis.sum(axis=0) @ part.sum(axis=1)
                errors += [np.vdot(basis.T @ basis, part @ part.T), whole, whole]
                errors -= _errors_from_zero(fits)
        if tile.holes.length:
            errors -= _errors_from_zero(_fits(tile.holes, basis, part))
    square_sum = sum(tile.square_sum for tile in region.tiles)
    units = region.scale ** np.array([2, 2, 1, 1])
    return np.append(region.survey.observed, np.maximum([square_sum, *errors], 0) * units)


def training_scores(sums: Floats) -> dict[str, Any]:
    cells, square_sum, squared, absolute, divergence = sums.sum(axis=0).tolist()
    return {
        "rmse": (squared / (cells or 1)) ** 0.5,
        "mae": absolute / (cells or 1),
        "relative_error": (squared / (square_sum or 1)) ** 0.5,
        "poisson_deviance": 2 * divergence / (cells or 1),
    }


def _fits(cells: Listing, basis: Floats, weights: Floats) -> Floats:
    return predict(HeldOut(*cells.places, cells.values, floor=0.0), basis, weights)


def _errors(values: Floats, fits: Floats, floor: float) -> list[float]:
    values, fits = values.astype(np.float64).ravel(), fits.ravel()
    gaps = values - fits
    squared, absolute = gaps @ gaps, np.abs(gaps).sum()
    rates = np.maximum(fits, np.minimum(values, floor)) + 1e-300
    logs = np.log(values / rates + 1e-300)
    return [float(squared), absolute, values @ logs + rates.sum() - values.sum()]


def _errors_from_zero(fits: Floats) -> Floats:
    return np.array([fits @ fits, fits.sum(), fits.sum()])
