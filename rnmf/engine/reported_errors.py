"""The reported errors on the observed training cells, in float64."""

from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.engine.packing import Listing, PackedRegion
from rnmf.engine.solver import Pair
from rnmf.evaluation.holdout import FLOOR_SHARE
from rnmf.kernels.error_sums import error_sums, listed_fits

CELLS_AT_ONCE = 2**15


def training_sums(region: PackedRegion, pair: Pair) -> Floats:
    """Give the observed cells, their sum of squares, and the squared, absolute and KL errors."""
    basis, weights = pair[0].astype(np.float64, order="C"), pair[1] / np.float64(region.scale)
    floor = FLOOR_SHARE * region.stats.mean / region.scale
    errors = np.zeros(3)
    for tile in region.tiles:
        part = weights[:, tile.columns]
        if tile.dense is not None:
            if tile.holes.length:
                tile.dense[tile.holes.places] = 0
            step = max(CELLS_AT_ONCE // part.shape[1], 1)
            for first in range(0, len(basis), step):
                rows = slice(first, first + step)
                errors += error_sums(tile.dense[rows], basis[rows] @ part, floor)
        else:
            fits = _fits(tile.stored, basis, part)
            errors += error_sums(tile.stored.lines[2:3], fits[None], floor)
            if region.absent_weight == 1:
                whole = basis.sum(axis=0) @ part.sum(axis=1)
                errors += [np.vdot(basis.T @ basis, part @ part.T), whole, whole]
                errors -= _errors_from_zero(fits)
        if tile.holes.length:
            errors -= _errors_from_zero(_fits(tile.holes, basis, part))
    square_sum = sum(tile.square_sum for tile in region.tiles)
    squared, absolute, divergence = (max(error, 0) * region.scale for error in errors.tolist())
    squares = square_sum * region.scale**2, squared * region.scale
    return np.array([region.stats.observed, *squares, absolute, divergence])


def training_scores(sums: Floats) -> dict[str, Any]:
    cells, square_sum, squared, absolute, divergence = sums.sum(axis=0).tolist()
    return {
        "rmse": (squared / (cells or 1)) ** 0.5,
        "mae": absolute / (cells or 1),
        "relative_error": (squared / (square_sum or 1)) ** 0.5,
        "poisson_deviance": 2 * divergence / (cells or 1),
    }


def _fits(cells: Listing, basis: Floats, weights: Floats) -> Floats:
    fits: Floats = listed_fits(*cells.places, basis, np.ascontiguousarray(weights.T))
    return fits


def _errors_from_zero(fits: Floats) -> Floats:
    return np.array([fits @ fits, fits.sum(), fits.sum()])
