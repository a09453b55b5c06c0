"""A thread's working memory: one row for each of these uses."""

import numpy as np

from rnmf.core.arrays import Floats
from rnmf.kernels.simd.panels import padded

CHUNK_ROWS = 20
"""Rows of a dense block to estimate at a time, so that they are still in cache when used."""
CHUNK_CELLS = 1024

(
    NUMERATOR,
    DENOMINATOR,
    NEIGHBOR_SUM,
    LEFT,
    RIGHT,
    LEFT_BY_ROW,
    RIGHT_BY_ROW,
    SUMS_BY_ROW,
    GRAM,
    OTHER_GRAM,
    MIXING,
    EARLIER,
    LATER,
    ESTIMATES,
    SCALES,
    SLOT_COUNT,
) = range(16)


def aligned_zeros(*shape: int) -> Floats:
    """Allocate float32 on a cache-line boundary, so that no vector load spans two lines."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, dtype=np.float32)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(shape)


def pad_rows(matrix: Floats) -> Floats:
    """Copy a matrix as float32, with zeros after each row up to whole vectors."""
    wide = np.zeros((len(matrix), padded(matrix.shape[1])), dtype=np.float32)
    wide[:, : matrix.shape[1]] = matrix
    return wide


def allocate_scratch(rank: int, longest_side: int) -> Floats:
    height = max(padded(rank), CHUNK_ROWS)
    return aligned_zeros(SLOT_COUNT, max(height * padded(max(longest_side, rank)), CHUNK_CELLS))
