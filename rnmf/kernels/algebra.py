"""Dense matrix products and row operations on panels."""

import numpy as np

from rnmf.kernels.compiling import inner
from rnmf.kernels.simd.panels import Panel, window
from rnmf.kernels.simd.tiles import (
    TILE_ROWS,
    TILE_VECTORS,
    matmul_tile,
    matmul_transposed_tile,
    transpose_tile,
)
from rnmf.kernels.simd.vectors import LANES, load, splat, store, total

TILE_WIDTH = TILE_VECTORS * LANES


@inner
def matmul(out: Panel, coefficients: Panel, source: Panel, adding: bool) -> None:
    """`out (+)= coefficients @ source`."""
    height, width = out.shape
    depth = source.shape[0]
    for j in range(0, width, TILE_WIDTH):
        span = min(TILE_WIDTH, width - j)
        for i in range(0, height, TILE_ROWS):
            rows = min(TILE_ROWS, height - i)
            matmul_tile(
                window(out, i, rows, j, span),
                window(coefficients, i, rows, 0, depth),
                window(source, 0, depth, j, span),
                adding,
            )


@inner
def matmul_transposed(out: Panel, left: Panel, right: Panel) -> None:
    """`out = left @ right.T`. Up to three further columns of `out` are zeroed."""
    height, depth = left.shape
    for j in range(0, right.shape[0], TILE_VECTORS):
        span = min(TILE_VECTORS, right.shape[0] - j)
        for i in range(0, height, TILE_ROWS):
            rows = min(TILE_ROWS, height - i)
            matmul_transposed_tile(
                window(out, i, rows, j, span),
                window(left, i, rows, 0, depth),
                window(right, j, span, 0, depth),
            )


@inner
def gram_matrix(out: Panel, factor: Panel) -> None:
    """`out = factor @ factor.T`, multiplying out only the lower half."""
    rank, length = factor.shape
    for i in range(0, rank, TILE_ROWS):
        rows = min(TILE_ROWS, rank - i)
        matmul_transposed(
            window(out, i, rows, 0, i + rows),
            window(factor, i, rows, 0, length),
            window(factor, 0, i + rows, 0, length),
        )
    for i in range(rank):
        for j in range(i):
            out[j, i] = out[i, j]


@inner
def transpose(out: Panel, source: Panel) -> None:
    """`out = source.T`. Rows that `source` lacks are taken as zero."""
    for i in range(0, out.shape[0], LANES):
        for j in range(0, out.shape[1], LANES):
            transpose_tile(
                window(out, i, out.shape[0] - i, j, LANES),
                window(source, j, source.shape[0] - j, i, LANES),
            )


@inner
def clear(out: Panel) -> None:
    for i in range(out.shape[0]):
        for j in range(0, out.shape[1], LANES):
            store(out, i, j, splat(0))


@inner
def add_scaled(out: Panel, source: Panel, weight: float) -> None:
    """`out += weight * source`."""
    for i in range(out.shape[0]):
        for j in range(0, out.shape[1], LANES):
            store(out, i, j, load(out, i, j) + weight * load(source, i, j))


@inner
def scale_rows(out: Panel, source: Panel, scales: Panel) -> None:
    """`out = scales.T * source`."""
    for i in range(out.shape[0]):
        scale = splat(scales[0, i])
        for j in range(0, out.shape[1], LANES):
            store(out, i, j, scale * load(source, i, j))


@inner
def normalize_row(factor: Panel, i: int, square: float) -> None:
    """Give a row length 1, knowing the `square` of its length."""
    scale = splat(1 / np.sqrt(square))
    for j in range(0, factor.shape[1], LANES):
        store(factor, i, j, scale * load(factor, i, j))


@inner
def row_sum(factor: Panel, i: int) -> float:
    lanes = splat(0)
    for j in range(0, factor.shape[1], LANES):
        lanes += load(factor, i, j)
    result: float = total(lanes)
    return result


@inner
def row_dot(left: Panel, right: Panel, i: int) -> float:
    """The dot product of row `i` of both."""
    a, b, c = splat(0), splat(0), splat(0)  # They take turns, so that no sum waits for the last.
    for j in range(0, left.shape[1], LANES):
        a, b, c = b, c, a + load(left, i, j) * load(right, i, j)
    result: float = total(a + b + c)
    return result
