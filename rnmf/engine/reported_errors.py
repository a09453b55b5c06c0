"""The reported errors on the observed training cells."""

from typing import Any

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.engine.packing import PackedRegion, Tile
from rnmf.engine.solver import Pair
from rnmf.evaluation.holdout import FLOOR_SHARE
from rnmf.kernels.error_sums import Errors, dense_errors, listed_errors


def training_sums(region: PackedRegion, pair: Pair) -> tuple[float, ...]:
    """Give the observed cells, their sum of squares, and the squared, absolute and KL errors."""
    scale, floor = region.scale, FLOOR_SHARE * region.stats.mean / region.scale
    basis = np.ascontiguousarray(pair[0], np.float32)
    square_sum = squared = absolute = divergence = 0.0
    for tile in region.tiles:
        weights = np.ascontiguousarray(pair[1][:, tile.columns], np.float32)
        if tile.dense is None:
            a, b, c = _sparse_errors(region, tile, basis, weights, floor)
        else:
            if tile.holes.length:
                tile.dense[tile.holes.places] = -0.0
            a, b, c = dense_errors(tile.dense, basis, weights, 1 / scale, floor)
        square_sum += tile.square_sum
        squared, absolute, divergence = squared + a, absolute + b, divergence + c
    squares = square_sum * scale**2, max(squared, 0) * scale**2
    return region.stats.observed, *squares, max(absolute, 0) * scale, max(divergence, 0) * scale


def training_scores(sums: Floats) -> dict[str, Any]:
    cells, square_sum, squared, absolute, divergence = sums.sum(axis=0).tolist()
    return {
        "rmse": (squared / (cells or 1)) ** 0.5,
        "mae": absolute / (cells or 1),
        "relative_error": (squared / (square_sum or 1)) ** 0.5,
        "poisson_deviance": 2 * divergence / (cells or 1),
    }


def _sparse_errors(
    region: PackedRegion, tile: Tile, basis: Floats, weights: Floats, floor: float
) -> Errors:
    """The errors of the listed cells, and of the zeros: all cells but those and the holes."""
    by_row = basis.astype(np.float64)
    by_column = np.multiply(weights.T, 1 / region.scale, dtype=np.float64, order="C")
    squared, absolute, divergence, *listed = listed_errors(*tile.stored, by_row, by_column, floor)
    if region.absent_weight < 1:
        return squared, absolute, divergence
    holes = listed_errors(*tile.holes, by_row, by_column, floor)[3:]
    squares = float(np.vdot(by_row.T @ by_row, by_column.T @ by_column)) - listed[0] - holes[0]
    fitted = float((by_column @ by_row.sum(axis=0)).sum()) - listed[1] - holes[1]
    return squared + squares, absolute + fitted, divergence + fitted
