"""How one region's cells, or a tile of them, are laid out for the kernels.

A dense block holds all its cells. A sparse block lists its non-zero cells. Either also lists its
holes, the missing cells, whose values are filled in from the fit.
"""

from typing import Any, TypeAlias

import numpy as np

from rnmf.kernels.compiling import inner, opaque
from rnmf.kernels.views import FLOAT_BYTES, Panel, indices_at, padded, panel_at

Block: TypeAlias = Any
"""One record of type `BLOCK`."""
Listed: TypeAlias = Any
"""The row numbers, column numbers and values of some cells."""

BLOCK = np.dtype(
    [
        ("rows", np.int64),
        ("columns", np.int64),
        ("first_column", np.int64),  # where its columns lie in a joined matrix
        ("dense", np.int64),  # the address of rows x padded(columns) values, or 0
        ("stored", np.int64),  # the address of three padded lines: rows, columns, values
        ("stored_count", np.int64),
        ("holes", np.int64),  # the address of four: rows, columns, fills, guesses
        ("hole_count", np.int64),
        ("guess_weight", np.float64),  # how much a hole counts as an observation of its guess
        ("absent_weight", np.float64),  # how much an unlisted cell counts as an observed zero
        ("square_sum", np.float64),  # over the observed cells
    ]
)
MASKED = -1.0
"""The `guess_weight` of a block whose holes are left out exactly. In dense ones they hold -0."""
ROWS, COLUMNS = opaque(0), opaque(1)
"""The two sides of a block."""


@inner
def is_masked(block: Block) -> bool:
    return bool(block.hole_count > 0 and block.guess_weight == MASKED)


@inner
def dense_cells(block: Block) -> Panel:
    return panel_at(block.dense, block.rows, padded_length(block.columns))


@inner
def listed_cells(address: int, count: int) -> Listed:
    length = padded_length(count)
    line = FLOAT_BYTES * length
    values = panel_at(address + 2 * line, 1, length)
    return indices_at(address, count), indices_at(address + line, count), values


@inner
def guesses(block: Block) -> Panel:
    length = padded_length(block.hole_count)
    return panel_at(block.holes + 3 * FLOAT_BYTES * length, 1, length)


padded_length = inner(padded)
