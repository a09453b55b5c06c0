"""The records that tell kernels where the data and the factors are.

A block is one region's cells, or a tile of them. A dense block holds all its cells, and a sparse
block lists its non-zero cells. Either also lists its holes, the missing cells.

A place is where a worker keeps one region's factors. It has one for each of its own regions, then
for each of their other neighbours. A place's state is one run of floats: its basis, its weights,
then its scales. A link is an edge from one place to another.
"""

from typing import Any, TypeAlias

import numpy as np

from rnmf.core.loss import Loss
from rnmf.kernels.compiling import inner, opaque
from rnmf.kernels.simd.panels import FLOAT_BYTES, Panel, indices_at, padded, panel_at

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
        ("holes", np.int64),  # the address of four: rows, columns, fills and imputed
        ("hole_count", np.int64),
        ("imputation_weight", np.float64),  # how much a hole's imputed value counts
        ("absent_weight", np.float64),  # how much an unlisted cell counts as an observed zero
        ("square_sum", np.float64),  # over the observed cells
    ]
)
MASKED = -1.0
"""The `imputation_weight` that leaves holes out exactly. In a dense block they then hold -0."""
ROWS, COLUMNS = opaque(0), opaque(1)
"""The two sides of a block."""
KL, FROBENIUS = opaque(Loss.KL.value), opaque(Loss.FROBENIUS.value)
"""A kernel's `loss`. Numba dispatches on a plain integer much faster than on an enum."""


@inner
def is_masked(block: Block) -> bool:
    """Whether the block's holes are left out exactly, and not imputed."""
    return bool(block.hole_count > 0 and block.imputation_weight == MASKED)


@inner
def dense_cells(block: Block) -> Panel:
    """A dense block's N x M values, with each row padded."""
    return panel_at(block.dense, block.rows, padded_length(block.columns))


@inner
def listed_cells(address: int, count: int) -> Listed:
    length = padded_length(count)
    line = FLOAT_BYTES * length
    values = panel_at(address + 2 * line, 1, length)
    return indices_at(address, count), indices_at(address + line, count), values


@inner
def imputed_values(block: Block) -> Panel:
    """The imputed value of each of the block's holes, as one row."""
    length = padded_length(block.hole_count)
    return panel_at(block.holes + 3 * FLOAT_BYTES * length, 1, length)


padded_length = inner(padded)


Records: TypeAlias = Any
"""An array of `PLACE`, `LINK` or `BLOCK` records."""

PLACE = np.dtype(
    [
        ("offset", np.int64),  # of its state, in floats
        ("rank", np.int64),
        ("height", np.int64),  # rows and columns, padded
        ("width", np.int64),
        ("color", np.int64),
        ("first_link", np.int64),
        ("end_link", np.int64),
        ("degree", np.float64),  # the sum of its edges' weights
        ("weight", np.float64),  # of its loss in the objective
        ("city_strengths", np.float64, 2),  # of the penalties that draw each side to the city's
    ]
)
LINK = np.dtype([("place", np.int64), ("weight", np.float64)])


@inner
def factor_of(state: int, place: Any, side: int) -> Panel:
    """The basis or the weights of a place, within the state at an address."""
    start = place.offset + (0 if side == ROWS else place.rank * place.height)
    length = place.height if side == ROWS else place.width
    return panel_at(state + FLOAT_BYTES * start, place.rank, length)


@inner
def scales_of(state: int, place: Any) -> Panel:
    """The sizes (1 x K) of a place's components, within the state at an address."""
    start = place.offset + place.rank * (place.height + place.width)
    return panel_at(state + FLOAT_BYTES * start, 1, padded_length(place.rank))
